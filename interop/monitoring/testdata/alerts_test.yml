# For "promtool test rules". Each alert has a subject just beyond its threshold, and one just within.
rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="bad",le="0.5"}', values: 0+985x30}
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="bad",le="1"}', values: 0+1000x30}
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="bad",le="+Inf"}', values: 0+1000x30}
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="good",le="0.5"}', values: 0+995x30}
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="good",le="1"}', values: 0+1000x30}
      - {series: 'contrail_end_to_end_latency_seconds_bucket{cluster="c",node_id="good",le="+Inf"}', values: 0+1000x30}
      - {series: 'rocketmq_messages_out_total{cluster="c",consumer_group="bad"}', values: 0+100000x30}
      - {series: 'rocketmq_messages_out_total{cluster="c",consumer_group="good"}', values: 0+100000x30}
      - {series: 'contrail_consume_failures_total{cluster="c",consumer_group="bad"}', values: 0+11x30}
      - {series: 'contrail_consume_failures_total{cluster="c",consumer_group="good"}', values: 0+9x30}
      - {series: 'rocketmq_consumer_lag{cluster="c",broker="a",group="bad"}', values: 2500+0x30}
      - {series: 'rocketmq_consumer_lag{cluster="c",broker="b",group="bad"}', values: 2501+0x30}
      - {series: 'rocketmq_consumer_lag{cluster="c",broker="a",group="good"}', values: 5000+0x30}
      - {series: 'contrail_disk_used_ratio{node_id="bad"}', values: 0.81+0x30}
      - {series: 'contrail_disk_used_ratio{node_id="good"}', values: 0.79+0x30}
      - {series: 'contrail_refusing_sends{node_id="bad"}', values: 1+0x30}
      - {series: 'contrail_refusing_sends{node_id="good"}', values: 0+0x30}
      - {series: 'contrail_damaged_places{node_id="bad"}', values: 1+0x30}
      - {series: 'contrail_damaged_places{node_id="good"}', values: 0+0x30}
      - {series: 'contrail_unresolved_transactions{node_id="bad"}', values: 1+0x30}
      - {series: 'contrail_unresolved_transactions{node_id="good"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname, node_id, consumer_group, group) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ContrailEndToEndSlow",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailConsumeSuccessLow",consumer_group="bad"}', value: 1}
          - {labels: '{alertname="ContrailLagHigh",group="bad"}', value: 1}
          - {labels: '{alertname="ContrailDiskFilling",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailRefusingSends",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailDamagedData",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailUnresolvedTransactions",node_id="bad"}', value: 1}
