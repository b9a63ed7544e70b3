# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a missed scrape is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="writegate"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: WritegateDown, eval_time: 2m}
      - alertname: WritegateDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: writegate}
            exp_annotations:
              summary: writegate is not answering, so agents cannot reach their databases.

  - name: a database that stays away
    interval: 1m
    input_series:
      - {series: 'writegate_upstream_up{connection="shop"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: WritegateUpstreamDown, eval_time: 2m}
      - alertname: WritegateUpstreamDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, connection: shop}
            exp_annotations:
              summary: The database behind shop cannot be reached. The proxy's log says why.

  - name: one failure of the log is enough
    interval: 1m
    input_series:
      - {series: 'writegate_log_failing{connection="shop"}', values: 0 0 1 0 0}
    alert_rule_test:
      - {alertname: WritegateLogFailing, eval_time: 1m}
      - alertname: WritegateLogFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, connection: shop}
            exp_annotations:
              summary: The activity log cannot be written, so writes on shop are refused. Check the disk.

  - name: dropped reads
    interval: 1m
    input_series:
      - {series: 'writegate_log_dropped_reads_total{connection="shop"}', values: 0 0 0 40}
    alert_rule_test:
      - {alertname: WritegateReadsUnrecorded, eval_time: 2m}
      - alertname: WritegateReadsUnrecorded
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: Reads on shop ran and were not recorded. Check the disk.

  - name: a broken access.json that nobody mends
    interval: 1m
    input_series:
      - {series: 'writegate_access_file_failing{connection="shop"}', values: 0 1x10}
    alert_rule_test:
      - {alertname: WritegateAccessFileFailing, eval_time: 3m}
      - alertname: WritegateAccessFileFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: access.json cannot be used, so shop is locked. `writegate status` says why.

  - name: an hour's lift is normal, and two are not
    interval: 1m
    input_series:
      - {series: 'writegate_locked{connection="shop"}', values: 0x60 1x5 0x130}
    alert_rule_test:
      - {alertname: WritegateLockLeftLifted, eval_time: 3h}
      - alertname: WritegateLockLeftLifted
        eval_time: 3h10m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: The lock on shop has been lifted for two hours.

  - name: a lift with no deadline
    interval: 1m
    input_series:
      - {series: 'writegate_relock_seconds{connection="shop"}', values: 3600-60x9 Inf Inf Inf Inf Inf Inf Inf}
    alert_rule_test:
      - {alertname: WritegateLockHasNoDeadline, eval_time: 9m}
      - alertname: WritegateLockHasNoDeadline
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: The lock on shop is lifted and will not come back within a day.

  - name: a card that nobody answers
    interval: 1m
    input_series:
      - {series: 'writegate_approval_oldest_seconds{connection="shop"}', values: 0 30 90 150}
    alert_rule_test:
      - {alertname: WritegateCardWaiting, eval_time: 2m}
      - alertname: WritegateCardWaiting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: A write on shop has waited over two minutes for a decision.

  - name: an expiry, but not a rejection
    interval: 1m
    input_series:
      - {series: 'writegate_requests_total{connection="shop", agent="coder", kind="edit", status="expired"}', values: 0 0 0 1}
      - {series: 'writegate_requests_total{connection="shop", agent="coder", kind="edit", status="rejected"}', values: 0 1 2 3}
    alert_rule_test:
      - {alertname: WritegateCardsExpiring, eval_time: 2m}
      - alertname: WritegateCardsExpiring
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: Writes on shop expired with no decision.

  - name: refusals add up by agent, across kinds
    interval: 1m
    input_series:
      - {series: 'writegate_requests_total{connection="shop", agent="coder", kind="edit", status="refused"}', values: 0+1x5 20}
      - {series: 'writegate_requests_total{connection="shop", agent="coder", kind="schema", status="refused"}', values: 0+1x5 20}
      - {series: 'writegate_requests_total{connection="shop", agent="reader", kind="edit", status="refused"}', values: 0+1x6}
    alert_rule_test:
      - {alertname: WritegateRefusalBurst, eval_time: 5m}
      - alertname: WritegateRefusalBurst
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop, agent: coder}
            exp_annotations:
              summary: Agent coder was refused over 20 times in five minutes on shop.

  - name: a typo is not guessing
    interval: 1m
    input_series:
      - {series: 'writegate_login_failures_total{connection="shop"}', values: 0 1 2 60}
    alert_rule_test:
      - {alertname: WritegateLoginFailures, eval_time: 2m}
      - alertname: WritegateLoginFailures
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: Over 20 logins to shop failed in five minutes.

  - name: a dead receiver
    interval: 1m
    input_series:
      - {series: 'writegate_notification_failures_total{connection="shop"}', values: 0 0 0 1}
    alert_rule_test:
      - {alertname: WritegateNotificationsFailing, eval_time: 2m}
      - alertname: WritegateNotificationsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, connection: shop}
            exp_annotations:
              summary: Notifications for shop were not delivered, so operators may miss cards.
