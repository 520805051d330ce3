# Goes in /etc/grafana/provisioning/dashboards/. `path` is the folder that holds the JSON files.
apiVersion: 1
providers:
  - name: hpc-gpu-exporter
    type: file
    folder: HPC GPUs
    options:
      path: /usr/share/hpc-gpu-exporter/dashboards
