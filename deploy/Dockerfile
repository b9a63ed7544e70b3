# From the top of the checkout: docker build -f deploy/Dockerfile -t writegate .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
# PostgreSQL's parser is C.
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=1 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/writegate ./cmd/writegate
RUN deploy/notices.sh >/out/THIRD_PARTY_NOTICES

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/writegate /usr/local/bin/
COPY --from=build /out/THIRD_PARTY_NOTICES /usr/share/doc/writegate/
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin writegate \
    && install -d -o writegate -g writegate -m 0700 /var/lib/writegate
USER 10001:10001
VOLUME /var/lib/writegate
ENV WRITEGATE_CONFIG=/etc/writegate/writegate.yaml
HEALTHCHECK --interval=15s --timeout=5s CMD ["writegate", "status"]
ENTRYPOINT ["writegate"]
CMD ["serve"]
