#!/bin/bash
# Installs whichever of the named things are missing, and says what it installs.
# Usage: need.sh THING...   The Makefile runs it from the top of the checkout, with .tools/ on the PATH.
set -euo pipefail
shopt -s nullglob

readonly GO_RELEASE=1.26.8 LINT_RELEASE=v2.12.2 MIGRATE_RELEASE=v4.20.1 OIDC_PROVIDER_RELEASE=8.8.1
PATH=$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin

fail() { echo "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

go_is_recent() {
  local want have
  want=$(sed -n 's/^go 1\.\([0-9]*\).*/\1/p' go.mod)
  have=$(go env GOVERSION 2>/dev/null | sed -n 's/^go1\.\([0-9]*\).*/\1/p')
  ((${have:-0} >= want))
}

# It looks where internal/testdb does.
has_postgres() {
  local servers=(/usr/lib/postgresql/*/bin/initdb {/opt/homebrew,/usr/local}/opt/postgresql@*/bin/initdb)
  [[ -n ${PG_BIN:-} || ${#servers[@]} -gt 0 ]] || has initdb
}

# It looks where test/lab does. Debian's packages are for Debian's own Python, whichever is on the PATH.
has_python_tools() {
  local python=.tools/python/bin/python3
  [[ -x $python ]] || python=/usr/bin/python3
  "$python" -c 'import alembic, django, psycopg2, pymysql' &>/dev/null
}

present() {
  case $1 in
    go) go_is_recent ;;
    cc) if [[ $OSTYPE == darwin* ]]; then xcode-select -p; else echo '#include <stdio.h>' | "${CC:-gcc}" -E -; fi &>/dev/null ;;
    postgres) has_postgres ;;
    mysql) [[ -n ${MYSQL_BIN:-} ]] || { has mariadbd && has mariadb-install-db && has mariadb; } ;;
    chromium) has chromium || has chromium-browser || has google-chrome || [[ -d "/Applications/Google Chrome.app" ]] ;;
    bzip2 | curl | golangci-lint | haproxy | pgbouncer | prometheus | promtool | strace | sysbench) has "$1" ;;
    node) has node && has npm ;;
    python-tools) has_python_tools ;;
    *) fail "\"$1\" is not known here; the databases are postgres and mysql." ;;
  esac
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    fail "Installing needs root, and there is no sudo. As root, run: $*"
  fi
}

offered() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

debian_packages() {
  case $1 in
    cc) echo gcc libc6-dev ;;
    curl) echo curl ca-certificates ;;
    postgres) echo postgresql ;;
    mysql) echo mariadb-server mariadb-client ;;
    chromium) if offered chromium; then echo chromium; else echo chromium-browser; fi ;;
    promtool) if offered promtool; then echo promtool; else echo prometheus; fi ;;
    node) if has node; then echo npm; else echo nodejs npm; fi ;;
    python-tools) echo python3-alembic python3-django python3-psycopg2 python3-pymysql ;;
    *) echo "$1" ;;
  esac
}

install_with_apt() {
  local thing package output packages=() services=()
  echo "Missing: $*. Updating apt's lists."
  as_root apt-get update -qq
  for package in $(for thing; do debian_packages "$thing"; done | tr ' ' '\n' | sort -u); do
    packages+=("$package")
    case $package in
      postgresql | mariadb-server | prometheus | pgbouncer | haproxy)
        dpkg -s "$package" &>/dev/null || services+=("${package%-server}") ;;
    esac
  done
  echo "Installing with apt: ${packages[*]}"
  # --no-remove: MariaDB conflicts with MySQL, which must never be uninstalled for a test's sake.
  if ! output=$(as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-remove \
    --no-install-recommends -o DPkg::Lock::Timeout=300 "${packages[@]}" 2>&1); then
    echo "$output" >&2
    fail "apt could not install them. To use a server that you have, name its bin directory in PG_BIN or MYSQL_BIN."
  fi
  if [[ -d /run/systemd/system && ${#services[@]} -gt 0 ]]; then
    echo "Disabling the services that came with them, which nothing here uses: ${services[*]}"
    as_root systemctl disable --quiet --now "${services[@]}"
  fi
}

# Homebrew has no formulae for Python's libraries.
install_python_tools() {
  echo "Installing Django and Alembic in .tools/python"
  python3 -m venv .tools/python
  .tools/python/bin/pip install --quiet 'django==3.2.*' 'alembic==1.8.*' 'sqlalchemy==1.4.*' 'psycopg2-binary==2.9.*' 'pymysql==1.0.*' setuptools
}

install_with_brew() {
  local thing formula
  for thing; do
    present "$thing" && continue # one formula may bring two things
    case $thing in
      cc) fail "Install Apple's command line tools first: xcode-select --install" ;;
      postgres) formula=postgresql@18 ;;
      mysql) formula=mariadb ;;
      chromium) formula=google-chrome ;;
      promtool) formula=prometheus ;;
      python-tools) install_python_tools; continue ;;
      *) formula=$thing ;;
    esac
    echo "Installing with Homebrew: $formula"
    brew install "$formula"
  done
}

install_packages() {
  local thing missing=()
  for thing; do present "$thing" || missing+=("$thing"); done
  if ((${#missing[@]} == 0)); then
    return
  elif [[ $OSTYPE != darwin* ]] && has apt-get; then
    install_with_apt "${missing[@]}"
  elif has brew; then
    install_with_brew "${missing[@]}"
  else
    fail "There is neither apt nor Homebrew here. Install these, then try again: ${missing[*]}"
  fi
}

# Distributions' own Go is often too old, so this takes the Go project's release.
install_go() {
  local arch url sum archive=.tools/go.tar.gz
  install_packages curl
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  url=https://dl.google.com/go/go$GO_RELEASE.$(uname -s | tr '[:upper:]' '[:lower:]')-$arch.tar.gz
  echo "Installing Go $GO_RELEASE in .tools/go, from $url"
  mkdir -p .tools
  curl -fsSL -o $archive "$url" || fail "The download failed. Install Go $GO_RELEASE or later, then try again."
  sum=$(if has sha256sum; then sha256sum $archive; else shasum -a 256 $archive; fi)
  [[ ${sum%% *} == "$(curl -fsSL "$url.sha256")" ]] || fail "The download does not match its checksum."
  rm -rf .tools/go
  tar -xzf $archive -C .tools
  rm $archive
  hash -r
}

install_linter() {
  echo "Installing golangci-lint $LINT_RELEASE in .tools/bin"
  GOBIN=$PWD/.tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$LINT_RELEASE
}

install_migrate() {
  [[ $(go version -m .tools/bin/migrate 2>/dev/null) == *"$MIGRATE_RELEASE"* ]] && return
  echo "Installing golang-migrate $MIGRATE_RELEASE in .tools/bin"
  GOBIN=$PWD/.tools/bin go install -tags postgres,mysql github.com/golang-migrate/migrate/v4/cmd/migrate@$MIGRATE_RELEASE
}

# The copy of the lock file that is made last marks a finished install.
install_node_tools() {
  cmp -s test/tools/package-lock.json .tools/node/installed && return
  install_packages node
  echo "Installing the npm packages of test/tools/package.json in .tools/node"
  mkdir -p .tools/node
  cp test/tools/package{,-lock}.json .tools/node
  (cd .tools/node && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && cp package-lock.json installed)
}

# The console's tests sign in through this. The date fixes the versions of what it depends on.
install_oidc_provider() {
  local dir=.tools/oidc-provider
  [[ -f $dir/complete-$OIDC_PROVIDER_RELEASE ]] && return
  install_packages node
  echo "Installing oidc-provider $OIDC_PROVIDER_RELEASE in $dir"
  rm -rf $dir
  mkdir -p $dir
  npm install --prefix $dir --silent --ignore-scripts --no-audit --no-fund --before 2025-06-01 oidc-provider@$OIDC_PROVIDER_RELEASE ||
    fail "npm could not install oidc-provider."
  touch $dir/complete-$OIDC_PROVIDER_RELEASE
}

packaged=()
for thing; do
  case $thing in
    go) present go || install_go ;;
    golangci-lint) present golangci-lint || install_linter ;;
    golang-migrate) install_migrate ;;
    node-tools) install_node_tools ;;
    oidc-provider) install_oidc_provider ;;
    *) packaged+=("$thing") ;;
  esac
done
# Apple's bash 3.2 takes an empty array for an unset one.
install_packages ${packaged[@]+"${packaged[@]}"}
