# Alerts for writegate. Only WritegateDown depends on the scrape job being named "writegate".
groups:
  - name: writegate
    rules:
      - alert: WritegateDown
        expr: up{job="writegate"} == 0 or absent(up{job="writegate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: writegate is not answering, so agents cannot reach their databases.

      - alert: WritegateUpstreamDown
        expr: writegate_upstream_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The database behind {{ $labels.connection }} cannot be reached. The proxy's log says why.

      - alert: WritegateLogFailing
        expr: max_over_time(writegate_log_failing[2m]) == 1
        labels: {severity: critical}
        annotations:
          summary: The activity log cannot be written, so writes on {{ $labels.connection }} are refused. Check the disk.

      - alert: WritegateReadsUnrecorded
        expr: increase(writegate_log_dropped_reads_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Reads on {{ $labels.connection }} ran and were not recorded. Check the disk.

      - alert: WritegateAccessFileFailing
        expr: writegate_access_file_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: access.json cannot be used, so {{ $labels.connection }} is locked. `writegate status` says why.

      - alert: WritegateLockLeftLifted
        expr: writegate_locked == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The lock on {{ $labels.connection }} has been lifted for two hours.

      - alert: WritegateLockHasNoDeadline
        expr: writegate_relock_seconds > 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The lock on {{ $labels.connection }} is lifted and will not come back within a day.

      - alert: WritegateCardWaiting
        expr: writegate_approval_oldest_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: A write on {{ $labels.connection }} has waited over two minutes for a decision.

      - alert: WritegateCardsExpiring
        expr: sum without (agent, kind, status) (increase(writegate_requests_total{status="expired"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Writes on {{ $labels.connection }} expired with no decision.

      - alert: WritegateRefusalBurst
        expr: sum without (kind, status) (increase(writegate_requests_total{status="refused"}[5m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Agent {{ $labels.agent }} was refused over 20 times in five minutes on {{ $labels.connection }}.

      - alert: WritegateLoginFailures
        expr: increase(writegate_login_failures_total[5m]) > 20
        labels: {severity: warning}
        annotations:
          summary: Over 20 logins to {{ $labels.connection }} failed in five minutes.

      - alert: WritegateNotificationsFailing
        expr: increase(writegate_notification_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Notifications for {{ $labels.connection }} were not delivered, so operators may miss cards.
