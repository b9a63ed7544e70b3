# Each target installs what it needs, and says so first. See docs/development.md.

SHELL := /bin/bash
export PATH := $(CURDIR)/.tools/go/bin:$(CURDIR)/.tools/bin:$(PATH):/usr/local/go/bin
export CGO_ENABLED := 1

DB ?= postgres
PACKAGES ?= ./...
NEED := scripts/need.sh go cc

.PHONY: help build demo test lint bench reliability conformance dist clean

help:
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{ printf "%-18s%s\n", $$1, $$2 }'

build: ## Build bin/writegate
	@$(NEED)
	@[ -x bin/writegate ] || echo "The first build compiles PostgreSQL's parser, which takes a few minutes."
	go build -o bin/writegate ./cmd/writegate

demo: build ## Try it on a throwaway PostgreSQL, or on MariaDB with DB=mysql
	@$(NEED) $(DB)
	@go build -o bin/demo ./scripts/demo
	@exec bin/demo $(DB)

test: ## Run every test, with the race detector
	@$(NEED) postgres mysql sysbench pgbouncer haproxy chromium oidc-provider prometheus promtool python-tools node-tools golang-migrate $(if $(filter Linux,$(shell uname -s)),strace)
	go build -race -o bin/writegate-race ./cmd/writegate
	WRITEGATE_BIN="$${WRITEGATE_BIN:-$(CURDIR)/bin/writegate-race}" go test -race -count=1 -parallel=4 -timeout=30m $(ARGS) $(PACKAGES)

lint: ## Run golangci-lint and go vet
	@$(NEED) golangci-lint
	golangci-lint run ./...
	go vet ./...

bench: build ## Compare with a direct connection, PgBouncer and HAProxy; ARGS=-help lists the flags
	@$(NEED) postgres mysql sysbench pgbouncer haproxy
	@go build -o bin/bench ./test/bench
	@exec bin/bench $(ARGS)

reliability: ## Run the oracle, model, fault, limit and soak tests at full length
	@$(NEED) postgres mysql haproxy node-tools
	WRITEGATE_LONG=1 go test -v -count=1 -timeout=4h -run='Oracle|Model|Fault|Limit|Soak' $(ARGS) ./test/...

conformance: build ## Run PostgreSQL's and two drivers' own tests, direct and through the proxy; ARGS=-help lists the flags
	@$(NEED) postgres mysql bzip2
	@go build -o bin/conformance ./test/conformance
	@exec bin/conformance $(ARGS)

dist: ## Build an archive and a .deb in dist/
	@$(NEED)
	deploy/dist.sh

clean: ## Remove what was built, and the tools in .tools/
	rm -rf bin dist .tools
