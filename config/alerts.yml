# Prometheus alert rules for Docket. Add this file to `rule_files`, and name the job `docket`.
# docs/operations/monitoring.md describes the metrics.
# docs/operations/alerts.md gives the action to take for each alert.
groups:
  - name: docket-server
    rules:
      - alert: DocketDown
        expr: up{job="docket"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is stopped, recovering, or blocked on disk I/O"
      - alert: DocketRestarting
        expr: changes(docket_start_time_seconds[15m]) > 2
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is restarting repeatedly"
      - alert: DocketStorageFailing
        expr: docket_alerts{kind=~"low_disk|archive_failing"} > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.kind }}: new orders are refused, or soon will be"
      - alert: DocketSlowSyncs
        expr: histogram_quantile(0.99, rate(docket_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "p99 disk sync latency is {{ $value | humanizeDuration }}"
      - alert: DocketSlowCommands
        expr: histogram_quantile(0.99, rate(docket_command_seconds_bucket{kind=~"place|checkout|order|cart"}[5m])) > 0.25
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "p99 latency of {{ $labels.kind }} commands is {{ $value | humanizeDuration }}"
      - alert: DocketNeedsAnAdmin
        expr: docket_alerts{kind=~"restored|timeout_held|clock_jump"} > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.kind }} is active until an admin clears it"

  - name: docket-sinks
    rules:
      - alert: DocketSinkBehind
        expr: docket_sink_lag_seconds > 60
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Sink {{ $labels.sink }} is {{ $value | humanizeDuration }} behind"
      - alert: DocketEventsUndelivered
        expr: docket_alerts{kind=~"sink_stopped|events_parked|sink_detached"} > 0
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.kind }}: see sink.list"

  - name: docket-orders
    rules:
      - record: docket:order_steps:increase15m
        expr: increase(docket_order_steps_total[15m])
      # Each ratio requires at least 20 orders, so that low traffic causes no false alerts.
      - record: docket:orders_lost:ratio15m
        expr: >
          docket:order_steps:increase15m{step="payment_failed"} / ignoring (step) group_left ()
          (sum without (step) (docket:order_steps:increase15m{step=~"paid|payment_failed"}) >= 20)
          or docket:order_steps:increase15m{step=~"rejected|timed_out"} / ignoring (step) group_left ()
          (sum without (step) (docket:order_steps:increase15m{step=~"accepted|rejected|timed_out"}) >= 20)
          or docket:order_steps:increase15m{step="no_show"} / ignoring (step) group_left ()
          (sum without (step) (docket:order_steps:increase15m{step=~"completed|no_show"}) >= 20)
      - record: docket:archive_hits:ratio15m
        expr: >
          sum without (found) (rate(docket_order_lookups_total{found="archive"}[15m]) + rate(docket_cart_lookups_total[15m]))
          / sum without (found) (rate(docket_order_lookups_total[15m]) + rate(docket_cart_lookups_total[15m]))
      - alert: DocketPaymentsFailing
        expr: docket:orders_lost:ratio15m{step="payment_failed"} > 0.2
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of payments are declined or time out"
      - alert: DocketOrdersLost
        expr: docket:orders_lost:ratio15m{step!="payment_failed"} > 0.1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value | humanizePercentage }} of orders end as {{ $labels.step }}; see the console for the affected stores"
      - alert: DocketBreakersOpen
        expr: docket_breakers_open > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "Stores with an open circuit breaker: {{ $value }}"
      - alert: DocketMoneyNeedsAttention
        expr: docket_alerts{kind=~"approval_refused|payment_reused|refund_failed|refund_pending|refund_exceeds_payment|refund_unknown"} > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.kind }}: {{ $value }} in alert.list"
