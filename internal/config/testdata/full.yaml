state_dir: state
console_listen: 127.0.0.1:7878
console_url: https://Gate.example.com/
metrics_listen: 127.0.0.1:9478
tls: {allow_plaintext: false}
connections:
  shop:
    listen: 127.0.0.1:6543
    upstream: ${SHOP_URL} # a comment
    read_functions: [my_report]
    read_settings: [app.tenant]
    statement_timeout: 30s
    idle_transaction_timeout: 0
    max_sessions: 7
  blog:
    listen: 0.0.0.0:6033
    upstream: mariadb://gate:hunter2@db.internal/blog
agents:
  coder:
    password: hunter2
    connections: [shop, blog]
    read_only: true
operators:
  ops:
    token_sha256: 9F86D081884C7D659A2FEAA0C55AD015A3BF4F1B2B0B822CD15D6C15B0F00A08
approvals:
  timeout: 2m
  timeout_holding_locks: 20s
  impact_timeout: 1s
  max_pending_per_agent: 3
  max_rows: 1000
activity:
  capture_rows: 4
notify:
  - url: https://hooks.example.com/hunter2
    secret: hunter2-hmac
    events: [held, expired]
    connections: [shop]
    include_sql: true
  - type: slack
    url: https://slack.example.com/T0/hunter2
undo:
  keep: 24h
  max_rows: 500
