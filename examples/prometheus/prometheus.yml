# prometheus --config.file examples/prometheus/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: streamts
    static_configs:
      - targets:
          - 127.0.0.1:9464 # run.serve_metrics(), or streamts watch --metrics 9464
