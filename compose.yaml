# The exporter, Prometheus, Alertmanager and Grafana on this machine's loopback:
#
#   docker compose up --build      then open http://127.0.0.1:3000
#
# It shows the demo recording. docs/deployment.md says how to point it at a cluster.
name: hpc-gpu

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  exporter:
    <<: *service
    build: .
    command: [--demo, --collector.users, --collector.jobs]
    read_only: true
    ports: ["127.0.0.1:10077:10077"]
    volumes:
      - exporter:/var/lib/hpc-gpu-exporter

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./packaging/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro,z
      - ./alerts/hpc-gpu.rules.yml:/etc/prometheus/hpc-gpu.rules.yml:ro,z
      - ./alerts/hpc-gpu-jobs.rules.yml:/etc/prometheus/hpc-gpu-jobs.rules.yml:ro,z
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alerts/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro,z
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./packaging/compose/datasource.yml:/etc/grafana/provisioning/datasources/hpc-gpu.yml:ro,z
      - ./dashboards/provisioning.yml:/etc/grafana/provisioning/dashboards/hpc-gpu.yml:ro,z
      - ./dashboards:/usr/share/hpc-gpu-exporter/dashboards:ro,z
      - grafana:/var/lib/grafana

volumes:
  exporter:
  prometheus:
  alertmanager:
  grafana:
