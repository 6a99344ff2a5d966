groups:
  - name: streamts-service
    rules:
      - alert: StreamtsDown
        expr: up{job="streamts"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}"

      - alert: StreamtsFeedSilent
        expr: streamts_feed_silent == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The feed {{ $labels.source }}, or one of its keys, is silent"

      - alert: StreamtsTicksLost
        expr: increase(streamts_gaps_total[5m]) + increase(streamts_dropped_ticks_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The feed {{ $labels.source }} has lost ticks"

      - alert: StreamtsCheckpointStale
        expr: streamts_checkpoint_age_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: "The last checkpoint is {{ $value | humanizeDuration }} old"

      - alert: StreamtsSinkFailing
        expr: increase(streamts_sink_failures_total[5m]) > 0 and increase(streamts_sink_messages_total[5m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The sink {{ $labels.sink }} delivers nothing"

      - alert: StreamtsOutputsOmitted
        expr: streamts_omitted_outputs > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} output values exceed the limit of run.metrics.select_outputs"

  # The column `corr` is an output of the pair monitor and of fastapi_service.py.
  - name: streamts-outputs
    rules:
      - alert: StreamtsAlertFired
        expr: increase(streamts_alerts_total{name!~"feed_.*"}[5m]) > 0
        annotations:
          summary: "{{ $labels.name }} has fired in the last 5 minutes"

      - alert: StreamtsCorrelationLow
        expr: abs(streamts_output{column="corr"}) < 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The correlation{{ with $labels.key }} of {{ . }}{{ end }} is {{ $value | printf "%.2f" }}'

      - alert: StreamtsCorrelationAbsent
        expr: max_over_time(streamts_output{column="corr"}[1h]) unless streamts_output{column="corr"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The correlation{{ with $labels.key }} of {{ . }}{{ end }} has no current value"
