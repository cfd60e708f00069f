# Alert rules for Prometheus. docs/metrics.md explains the series.
groups:
  - name: contrail
    rules:
      - alert: ContrailEndToEndSlow
        expr: histogram_quantile(0.99, sum by (cluster, node_id, le) (rate(contrail_end_to_end_latency_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.node_id }}, over 1% of deliveries come more than 500 ms after their message. Run: contrail doctor"

      - alert: ContrailConsumeSuccessLow
        expr: >
          1 - sum by (cluster, consumer_group) (rate(contrail_consume_failures_total[15m]))
            / sum by (cluster, consumer_group) (rate(rocketmq_messages_out_total[15m])) < 0.9999
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Under 99.99% of deliveries to {{ $labels.consumer_group }} succeed. See its consumers' logs"

      - alert: ContrailLagHigh
        expr: sum by (cluster, group) (rocketmq_consumer_lag) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is over 5,000 messages behind. Run: contrail group show {{ $labels.group }}"

      - alert: ContrailDiskFilling
        expr: contrail_disk_used_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.node_id }} is over 80% full. Add space, or lower fileReservedTime"

      - alert: ContrailRefusingSends
        expr: contrail_refusing_sends == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} refuses sends, for lack of disk space or of its master or slave. Run: contrail doctor"

      - alert: ContrailDamagedData
        expr: contrail_damaged_places > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} has damaged data. On its machine, run: contrail store verify"

      - alert: ContrailUnresolvedTransactions
        expr: contrail_unresolved_transactions > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has transactions that are out of checks. Run: contrail topic transactions"

      - alert: ContrailNoLeader
        expr: max by (cluster, node_id) (contrail_replica_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} has no leader or master, and takes no sends. Run: contrail doctor"

      - alert: ContrailReplicaNotCurrent
        expr: min by (cluster, node_id, peer) (contrail_replica_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.peer }} of {{ $labels.node_id }} is down or behind. Run: contrail cluster status"

      - alert: ContrailFrequentElections
        expr: max by (cluster, node_id) (changes(contrail_replica_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has had over 5 elections in 15 minutes. Look at its replicas' disks and network"

      - alert: ContrailSingleCopy
        expr: max by (cluster, node_id) (contrail_replica_members) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} is a master without a slave. Start one with brokerRole=SLAVE"
