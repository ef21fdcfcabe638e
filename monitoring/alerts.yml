# Prometheus rules for runs that are scraped as the job `online-lr`. A feed that is merely idle, as
# a market is at night, sets off none of them.
groups:
  - name: online-lr
    rules:
      - alert: OnlineLrDown
        expr: up{job="online-lr"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The run does not answer.}

      - alert: OnlineLrStuck
        expr: online_lr_blocked_seconds > 60
        labels: {severity: critical}
        annotations: {summary: "The loop is held up, probably by its output or its disk."}

      - alert: OnlineLrSourceDown
        expr: online_lr_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The brokers or the file cannot be read.}

      - alert: OnlineLrLearningNothing
        expr: online_lr_learning_nothing == 1 and rate(online_lr_records_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Records come, and none is learned. The log says why."}

      - alert: OnlineLrBadRecords
        expr: |
          sum without (reason) (rate(online_lr_skipped_total{reason=~"missing value|not a number|infinite value|ambiguous number|undefined value|bad time|broken line|nested too deeply|late|stale price|other layout"}[10m]))
          > 0.1 * rate(online_lr_records_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations: {summary: More than a tenth of the records are bad.}

      - alert: OnlineLrFallingBehind
        expr: |
          (online_lr_lag_records > 1000 and deriv(online_lr_lag_records[5m]) > 0)
          or (online_lr_lag_bytes > 1e6 and deriv(online_lr_lag_bytes[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The lag keeps growing.}

      - alert: OnlineLrNotCheckpointing
        expr: online_lr_checkpoint_age_seconds > 600 and online_lr_unsaved_records > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A crash would repeat more than ten minutes of the feed.}

      - alert: OnlineLrBehindBaseline
        expr: |
          (online_lr_recent_rmse > 1.2 * online_lr_recent_baseline_rmse
            or online_lr_recent_rmse > 1.2 * online_lr_recent_mean_rmse)
          and changes(online_lr_recent_rmse[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The model's error is a fifth above that of a baseline.}
