global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [hpc-gpu.rules.yml]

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
