# promtool test rules deploy/prometheus/rules_test.yml
rule_files:
  - rules.yml
evaluation_interval: 1m

tests:
  - name: an alert is passed on for a quarter of an hour, unless its severity is low
    interval: 1m
    input_series:
      - series: monitor_agent_last_alert_timestamp_seconds{job="monitor", agent="386", kind="change", severity="high"}
        values: _x5 300x30
      - series: monitor_agent_last_alert_timestamp_seconds{job="monitor", agent="7", kind="return", severity="low"}
        values: _x5 300x30
    alert_rule_test:
      - alertname: MonitorAgentChanged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: monitor, agent: "386", kind: change, severity: high, audience: analysts}
            exp_annotations: {summary: "Agent 386 raised a change alert. See: monitor explain"}
      - {alertname: MonitorAgentChanged, eval_time: 21m}

  - name: lasting drift fires, also across a move to another worker; brief, low and muted drift do not
    interval: 1m
    input_series:
      - {series: 'monitor_agent_drift{job="monitor", instance="a", agent="moved"}', values: 0.95x9 stale}
      - {series: 'monitor_agent_drift{job="monitor", instance="b", agent="moved"}', values: _x10 0.95x20}
      - {series: 'monitor_agent_drift{job="monitor", instance="a", agent="brief"}', values: 1.2x5 0.1x25}
      - {series: 'monitor_agent_drift{job="monitor", instance="a", agent="steady"}', values: 0.4x30}
      - {series: 'monitor_agent_drift{job="monitor", instance="a", agent="muted"}', values: 0.95x30}
      - {series: 'monitor_agent_muted{job="monitor", instance="a", agent="muted"}', values: 1x30}
    alert_rule_test:
      - {alertname: MonitorAgentDrifting, eval_time: 4m}
      - alertname: MonitorAgentDrifting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: monitor, agent: moved, severity: low, audience: analysts}
            exp_annotations: {summary: Agent moved has stayed near its alert threshold (drift 0.95).}

  - name: a large share of unfamiliar windows fires, but not a small share, nor a share of few windows
    interval: 1m
    input_series:
      - {series: 'monitor_windows_total{job="monitor", cluster="0"}', values: 0+6x120}
      - {series: 'monitor_windows_total{job="monitor", cluster="1"}', values: 0+4x120}
      - {series: 'monitor_unfamiliar_windows_total{job="monitor"}', values: 0+2x120}
      - {series: 'monitor_windows_total{job="monitor-fresh", cluster="0"}', values: 0+100x120}
      - {series: 'monitor_unfamiliar_windows_total{job="monitor-fresh"}', values: 0+1x120}
      - {series: 'monitor_windows_total{job="monitor-quiet", cluster="0"}', values: 0+1x120}
      - {series: 'monitor_unfamiliar_windows_total{job="monitor-quiet"}', values: 0+1x120}
    alert_rule_test:
      - alertname: MonitorModelOutdated
        eval_time: 2h
        exp_alerts:
          - exp_labels: {job: monitor, severity: medium, audience: analysts}
            exp_annotations: {summary: 20% of windows are unlike anything in training. Retrain the model.}

  - name: one worker down is no outage; all down, or all gone from discovery, is
    interval: 1m
    input_series:
      - {series: 'up{job="monitor", instance="a"}', values: 0x19 stale}
      - {series: 'up{job="monitor", instance="b"}', values: 1x9 0x9 stale}
    alert_rule_test:
      - {alertname: MonitorDown, eval_time: 9m}
      - alertname: MonitorDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: monitor, severity: high, audience: operators}
            exp_annotations: {summary: "No worker answers, so nobody is being watched."}
      - alertname: MonitorDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: high, audience: operators}
            exp_annotations: {summary: "No worker answers, so nobody is being watched."}

  - name: a job of another name is no outage
    interval: 1m
    input_series:
      - {series: 'up{job="monitor-b3", instance="a"}', values: 1x10}
    alert_rule_test:
      - {alertname: MonitorDown, eval_time: 9m}

  - name: lasting lag fires, and a burst does not
    interval: 1m
    input_series:
      - {series: 'monitor_consumer_lag{job="monitor", instance="a", partition="0"}', values: 900000x4 0x5 70000x20}
      - {series: 'monitor_consumer_lag{job="monitor", instance="b", partition="1"}', values: 50000x31}
    alert_rule_test:
      - {alertname: MonitorLagging, eval_time: 4m}
      - alertname: MonitorLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: monitor, severity: medium, audience: operators}
            exp_annotations: {summary: "120k messages are waiting. Add workers, up to one a partition."}

  - name: a worker that stays unready fires, and one that restores for a while does not
    interval: 1m
    input_series:
      - {series: 'monitor_ready{job="monitor", instance="a"}', values: 0x20}
      - {series: 'monitor_ready{job="monitor", instance="b"}', values: 1x8 0x4 1x6}
    alert_rule_test:
      - alertname: MonitorWorkerNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: monitor, instance: a, severity: high, audience: operators}
            exp_annotations: {summary: Worker a is not processing. Its /readyz says why.}

  - name: each input's rejects are weighed against its own rows
    interval: 1m
    input_series:
      - {series: 'monitor_rows_total{job="monitor", input="fills", outcome="read"}', values: 0+950x20}
      - {series: 'monitor_rows_total{job="monitor", input="fills", outcome="rejected"}', values: 0+50x20}
      - {series: 'monitor_rows_total{job="monitor", input="quotes", outcome="read"}', values: 0+100000x20}
      - {series: 'monitor_rows_total{job="monitor", input="quotes", outcome="rejected"}', values: 0+50x20}
      - {series: 'monitor_rows_total{job="monitor", input="books", outcome="rejected"}', values: 0x20}
    alert_rule_test:
      - alertname: MonitorRejectingInput
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: monitor, input: fills, severity: medium, audience: operators}
            exp_annotations: {summary: 5% of fills are rejected. The rejected topic says why.}

  - name: fills that are too old to check count as rejected
    interval: 1m
    input_series:
      - {series: 'monitor_rows_total{job="monitor", input="fills", outcome="read"}', values: 0+100x20}
      - {series: 'monitor_rows_total{job="monitor", input="fills", outcome="rejected"}', values: 0x20}
      - {series: 'monitor_fills_total{job="monitor", outcome="too_old"}', values: 0+5x20}
    alert_rule_test:
      - alertname: MonitorRejectingInput
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: monitor, input: fills, severity: medium, audience: operators}
            exp_annotations: {summary: 5% of fills are rejected. The rejected topic says why.}

  - name: a silent feed fires although there is no lag; an idle worker beside a busy one does not
    interval: 1m
    input_series:
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", instance="a", input="fills"}', values: 0+60x20 1200x20}
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", instance="b", input="fills"}', values: 0x41}
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", instance="a", input="books"}', values: 0+60x20 1200x20}
      - {series: 'monitor_consumer_lag{job="monitor", instance="a", partition="0"}', values: 0x41}
    alert_rule_test:
      - {alertname: MonitorFeedSilent, eval_time: 20m}
      - {alertname: MonitorLagging, eval_time: 35m}
      - {alertname: MonitorMarketDataStalled, eval_time: 35m}
      - alertname: MonitorFeedSilent
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: monitor, input: fills, severity: high, audience: operators}
            exp_annotations: {summary: No usable fill has come for 15m 0s.}

  - name: partitions that fall silent fire, but not one that was always quiet, one that moved, or a market that closes
    interval: 1m
    input_series:
      - {series: 'monitor_partition_fills_total{job="monitor", instance="a", partition="0"}', values: 0+100x69 6900x30}
      - {series: 'monitor_partition_fills_total{job="monitor", instance="b", partition="0"}', values: _x70 0+100x30}
      - {series: 'monitor_partition_fills_total{job="monitor", instance="a", partition="1"}', values: 0+100x60 6000x39}
      - {series: 'monitor_partition_fills_total{job="monitor", instance="a", partition="2"}', values: 0+100x60 6000x39}
      - {series: 'monitor_partition_fills_total{job="monitor", instance="a", partition="3"}', values: 0+1x10 10x89}
      - {series: 'monitor_partition_fills_total{job="monitor-closed", partition="0"}', values: 0+100x60 6000x39}
      - {series: 'monitor_partition_fills_total{job="monitor-closed", partition="1"}', values: 0+100x62 6200x37}
    alert_rule_test:
      - {alertname: MonitorPartitionSilent, eval_time: 70m}
      - alertname: MonitorPartitionSilent
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: monitor, partition: "1", severity: high, audience: operators}
            exp_annotations: {summary: Partition 1 has fallen silent while others go on. Its agents are not watched.}
          - exp_labels: {job: monitor, partition: "2", severity: high, audience: operators}
            exp_annotations: {summary: Partition 2 has fallen silent while others go on. Its agents are not watched.}

  - name: quotes that stop while fills go on fire
    interval: 1m
    input_series:
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", input="fills"}', values: 0+60x20}
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", input="books"}', values: 0+60x20}
      - {series: 'monitor_last_input_timestamp_seconds{job="monitor", input="quotes"}', values: 0+60x10 600x9}
    alert_rule_test:
      - {alertname: MonitorMarketDataStalled, eval_time: 12m}
      - alertname: MonitorMarketDataStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: monitor, input: quotes, severity: high, audience: operators}
            exp_annotations: {summary: Fills went on for 6m 0s after the last quotes.}
