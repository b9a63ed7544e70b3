# Off loopback, clients and the console must use TLS. The certificate is self-signed.
state_dir: /var/lib/writegate
console_listen: 0.0.0.0:7878
console_url: https://localhost:7878
metrics_listen: 0.0.0.0:9478

# The databases have no certificates; only the proxy shares their network.
connections:
  shop-postgres:
    listen: 0.0.0.0:6543
    upstream: postgres://writegate:${UPSTREAM_PASSWORD}@postgres/shop?sslmode=disable
  shop-mariadb:
    listen: 0.0.0.0:6544
    upstream: mysql://writegate:${UPSTREAM_PASSWORD}@mariadb/shop?sslmode=disable

agents:
  coder:
    password: ${CODER_PASSWORD}
    connections: [shop-postgres, shop-mariadb]

operators:
  ops:
    token_sha256: ${OPERATOR_TOKEN_SHA256}
