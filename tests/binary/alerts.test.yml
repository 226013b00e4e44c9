rule_files: [../../config/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'docket_order_steps_total{step="paid"}', values: 0+10x30 }
      - { series: 'docket_order_steps_total{step="payment_failed"}', values: 0+10x30 }
      - { series: 'docket_order_steps_total{step="accepted"}', values: 0+8x30 }
      - { series: 'docket_order_steps_total{step="rejected"}', values: 0+0x30 }
      - { series: 'docket_order_steps_total{step="timed_out"}', values: 0+2x30 }
      # Too few to judge by.
      - { series: 'docket_order_steps_total{step="no_show"}', values: 0+1x30 }
      - { series: 'docket_sink_lag_seconds{sink="payments"}', values: 0x20 120x10 }
      - { series: 'docket_alerts{kind="low_disk"}', values: 0x20 1x10 }
      - { series: 'docket_alerts{kind="timeout_held"}', values: 0x20 3x10 }
      - { series: 'docket_alerts{kind="refund_unknown"}', values: 0x20 2x10 }
      - { series: 'docket_alerts{kind="payment_reused"}', values: 0x20 1x10 }
      - { series: 'docket_order_lookups_total{found="archive"}', values: 0+1x30 }
      - { series: 'docket_order_lookups_total{found="memory"}', values: 0+5x30 }
      - { series: 'docket_cart_lookups_total{found="archive"}', values: 0+1x30 }
      - { series: 'docket_cart_lookups_total{found="memory"}', values: 0+1x30 }
    promql_expr_test:
      - expr: round(100 * docket:archive_hits:ratio15m)
        eval_time: 25m
        exp_samples: [{ labels: "{}", value: 25 }]
    alert_rule_test:
      - alertname: DocketPaymentsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: page, step: payment_failed }
            exp_annotations: { summary: 50% of payments are declined or time out }
      - alertname: DocketOrdersLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket, step: timed_out }
            exp_annotations: { summary: 20% of orders end as timed_out; see the console for the affected stores }
      - { alertname: DocketSinkBehind, eval_time: 15m, exp_alerts: [] }
      - alertname: DocketSinkBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: page, sink: payments }
            exp_annotations: { summary: Sink payments is 2m 0s behind }
      - alertname: DocketNeedsAnAdmin
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket, kind: timeout_held }
            exp_annotations: { summary: timeout_held is active until an admin clears it }
      - alertname: DocketMoneyNeedsAttention
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket, kind: refund_unknown }
            exp_annotations: { summary: "refund_unknown: 2 in alert.list" }
          - exp_labels: { severity: ticket, kind: payment_reused }
            exp_annotations: { summary: "payment_reused: 1 in alert.list" }
      - alertname: DocketStorageFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: page, kind: low_disk }
            exp_annotations: { summary: "low_disk: new orders are refused, or soon will be" }
