# For "promtool test rules". Each alert has a subject that fires, and one that comes close.
rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'contrail_replica_has_leader{cluster="c",node_id="bad",instance="2"}', values: 0+0x30}
      # One member is cut off, and the others have a leader.
      - {series: 'contrail_replica_has_leader{cluster="c",node_id="good",instance="1"}', values: 1+0x30}
      - {series: 'contrail_replica_has_leader{cluster="c",node_id="good",instance="2"}', values: 0+0x30}
      # The leader's word counts, whatever the follower thinks of itself.
      - {series: 'contrail_replica_current{cluster="c",node_id="bad",instance="1",peer="mq2"}', values: 0+0x30}
      - {series: 'contrail_replica_current{cluster="c",node_id="bad",instance="2",peer="mq2"}', values: 1+0x30}
      - {series: 'contrail_replica_current{cluster="c",node_id="good",instance="1",peer="mq2"}', values: 1+0x21 0+0x8}
      - {series: 'contrail_replica_term{cluster="c",node_id="bad",instance="1"}', values: 2+0x19 3+1x5 8+0x4}
      - {series: 'contrail_replica_term{cluster="c",node_id="good",instance="1"}', values: 2+0x19 3+1x4 7+0x5}
      - {series: 'contrail_replica_members{cluster="c",node_id="bad",instance="1"}', values: 1+0x30}
      - {series: 'contrail_replica_members{cluster="c",node_id="good",instance="1"}', values: 2+0x11 1+0x18}
    promql_expr_test:
      - expr: count by (alertname, node_id, peer) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ContrailNoLeader",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailReplicaNotCurrent",node_id="bad",peer="mq2"}', value: 1}
          - {labels: '{alertname="ContrailFrequentElections",node_id="bad"}', value: 1}
          - {labels: '{alertname="ContrailSingleCopy",node_id="bad"}', value: 1}
