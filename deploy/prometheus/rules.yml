groups:
  - name: monitor-agents
    rules:
      - alert: MonitorAgentChanged
        expr: |
          max by (job, agent, kind, severity) (
            time() - monitor_agent_last_alert_timestamp_seconds{severity!="low"} < 900
          )
        labels:
          audience: analysts
        annotations:
          summary: "Agent {{ $labels.agent }} raised a {{ $labels.kind }} alert. See: monitor explain"

      # A watch list, outside the alert budget. Drift falls back once the monitor accepts a change as the new norm.
      - alert: MonitorAgentDrifting
        expr: max by (job, agent) (monitor_agent_drift unless monitor_agent_muted) >= 0.9
        for: 15m
        labels:
          audience: analysts
          severity: low
        annotations:
          summary: 'Agent {{ $labels.agent }} has stayed near its alert threshold (drift {{ printf "%.2f" $value }}).'

      - alert: MonitorModelOutdated
        expr: |
          sum by (job) (increase(monitor_unfamiliar_windows_total[6h]))
            / (sum by (job) (increase(monitor_windows_total[6h])) >= 200) > 0.1
        for: 1h
        labels:
          audience: analysts
          severity: medium
        annotations:
          summary: "{{ $value | humanizePercentage }} of windows are unlike anything in training. Retrain the model."

  - name: monitor-workers
    rules:
      # A stopped worker may leave service discovery, and then has no `up` series at all.
      - alert: MonitorDown
        expr: max by (job) (up{job=~"monitor.*"}) == 0 or absent(up{job=~"monitor.*"})
        for: 2m
        labels:
          audience: operators
          severity: high
        annotations:
          summary: No worker answers, so nobody is being watched.

      - alert: MonitorLagging
        expr: sum by (job) (max by (job, partition) (monitor_consumer_lag)) > 100000
        for: 10m
        labels:
          audience: operators
          severity: medium
        annotations:
          summary: "{{ $value | humanize }} messages are waiting. Add workers, up to one a partition."

      # A worker that hangs or has lost the broker still answers, with the last lag that it saw.
      - alert: MonitorWorkerNotReady
        expr: monitor_ready == 0
        for: 10m
        labels:
          audience: operators
          severity: high
        annotations:
          summary: "Worker {{ $labels.instance }} is not processing. Its /readyz says why."

      - alert: MonitorRejectingInput
        expr: |
          sum by (job, input) (rate(monitor_rows_total{outcome="rejected"}[10m]))
            / sum by (job, input) (rate(monitor_rows_total[10m])) > 0.01
          or sum by (job) (rate(monitor_fills_total{outcome="too_old"}[10m]))
            / on (job) group_right sum by (job, input) (rate(monitor_rows_total{input="fills"}[10m])) > 0.01
        for: 5m
        labels:
          audience: operators
          severity: medium
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.input }} are rejected. The rejected topic says why."

      # A silent feed shows no lag. For a market that closes, mute this outside its hours in Alertmanager.
      - alert: MonitorFeedSilent
        expr: time() - max by (job, input) (monitor_last_input_timestamp_seconds{input="fills"}) > 600
        for: 1m
        labels:
          audience: operators
          severity: high
        annotations:
          summary: "No usable fill has come for {{ $value | humanizeDuration }}."

      # By its share of the last day, the partition should have had 100 of the last ten minutes' fills. So a partition
      # that is always quiet does not raise it, and nor does a market that closes.
      - alert: MonitorPartitionSilent
        expr: |
          sum by (job, partition) (increase(monitor_partition_fills_total[1d]))
            / on (job) group_left sum by (job) (increase(monitor_partition_fills_total[1d]))
            * on (job) group_left sum by (job) (increase(monitor_partition_fills_total[10m])) > 100
          and sum by (job, partition) (increase(monitor_partition_fills_total[10m])) == 0
        for: 5m
        labels:
          audience: operators
          severity: high
        annotations:
          summary: "Partition {{ $labels.partition }} has fallen silent while others go on. Its agents are not watched."

      # Measured against the fills, so a market that closes does not raise it.
      - alert: MonitorMarketDataStalled
        expr: |
          max by (job) (monitor_last_input_timestamp_seconds{input="fills"})
            - on (job) group_right max by (job, input) (monitor_last_input_timestamp_seconds{input!="fills"}) > 120
        for: 2m
        labels:
          audience: operators
          severity: high
        annotations:
          summary: "Fills went on for {{ $value | humanizeDuration }} after the last {{ $labels.input }}."
