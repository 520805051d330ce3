global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - hpc-gpu.rules.yml
  # To name idle jobs, scrape dcgm-exporter too and turn this on. See docs/job-gpus.md.
  # - hpc-gpu-jobs.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: hpc-gpu
    static_configs:
      - targets: ["exporter:10077"]
        labels:
          cluster: demo
