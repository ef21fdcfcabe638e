# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy feed that is idle, with half a line unread and one late record
    interval: 1m
    input_series:
      - {series: 'up{job="online-lr"}', values: 1x120}
      - {series: 'online_lr_records_total', values: 500x60 501x59}
      - {series: 'online_lr_skipped_total{reason="late"}', values: 3x60 4x59}
      - {series: 'online_lr_source_up', values: 1x120}
      - {series: 'online_lr_blocked_seconds', values: 0.2x120}
      - {series: 'online_lr_learning_nothing', values: 0x120}
      - {series: 'online_lr_lag_bytes', values: 17x120}
      - {series: 'online_lr_checkpoint_age_seconds', values: 0+60x120}
      - {series: 'online_lr_unsaved_records', values: 0x60 1 0x58}
      - {series: 'online_lr_recent_rmse', values: 3x120}
      - {series: 'online_lr_recent_baseline_rmse', values: 2x120}
      - {series: 'online_lr_recent_mean_rmse', values: 9x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: a busy feed that is catching up, and is mostly filtered out
    interval: 1m
    input_series:
      - {series: 'online_lr_records_total', values: 0+6000x120}
      - {series: 'online_lr_skipped_total{reason="filtered out"}', values: 0+5000x120}
      - {series: 'online_lr_lag_records', values: 900000-6000x120}
      - {series: 'online_lr_recent_rmse', values: 1+0.001x120}
      - {series: 'online_lr_recent_baseline_rmse', values: 2x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="online-lr"}', values: 1x10 0x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrDown
        exp_alerts:
          - exp_labels: {severity: critical, job: online-lr}
            exp_annotations: {summary: "The run does not answer."}

  - name: stuck
    interval: 1m
    input_series:
      - {series: 'online_lr_blocked_seconds', values: 0x30 0+60x20}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrStuck
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The loop is held up, probably by its output or its disk."}

  - name: source down
    interval: 1m
    input_series:
      - {series: 'online_lr_source_up', values: 1x30 0x20}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrSourceDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The brokers or the file cannot be read."}

  - name: learning nothing
    interval: 1m
    input_series:
      - {series: 'online_lr_learning_nothing', values: 0x20 1x30}
      - {series: 'online_lr_records_total', values: 0+60x50}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrLearningNothing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Records come, and none is learned. The log says why."}

  - name: bad records
    interval: 1m
    input_series:
      - {series: 'online_lr_records_total', values: 0+60x50}
      - {series: 'online_lr_skipped_total{reason="not a number"}', values: 0+10x50}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrBadRecords
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More than a tenth of the records are bad."}

  - name: falling behind
    interval: 1m
    input_series:
      - {series: 'online_lr_lag_records', values: 0+500x50}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The lag keeps growing."}

  - name: not checkpointing
    interval: 1m
    input_series:
      - {series: 'online_lr_checkpoint_age_seconds', values: 0+60x50}
      - {series: 'online_lr_unsaved_records', values: 0+5x50}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrNotCheckpointing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A crash would repeat more than ten minutes of the feed."}

  - name: behind the mean
    interval: 1m
    input_series:
      - {series: 'online_lr_recent_rmse{key="BTC"}', values: 3+0.01x50}
      - {series: 'online_lr_recent_baseline_rmse{key="BTC"}', values: 9x50}
      - {series: 'online_lr_recent_mean_rmse{key="BTC"}', values: 2x50}
    alert_rule_test:
      - eval_time: 40m
        alertname: OnlineLrBehindBaseline
        exp_alerts:
          - exp_labels: {severity: warning, key: BTC}
            exp_annotations: {summary: "The model's error is a fifth above that of a baseline."}
