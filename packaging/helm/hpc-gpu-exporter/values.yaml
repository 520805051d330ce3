image:
  # Required. Build the image from the Dockerfile, and push it to your registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # As in [{name: registry-login}].
  pullSecrets: []

slurm:
  # Required. slurmrestd, as in https://slurm-restapi.slurm:6820.
  restUrl: ""
  # Required. A Secret with the output of `scontrol token`. A renewed token needs no restart.
  tokenSecret: {name: "", key: token}
  # A Secret with the CA of slurmrestd's certificate, if that is a private CA.
  caSecret: {name: "", key: ca.crt}

# More flags, as in [--collector.users, --cpus-per-gpu=8].
extraArgs: []
# As in [{name: TZ, value: Europe/Berlin}], which sets the time zone of the status page.
extraEnv: []

# A Secret with the file for --web.config.file, under the key web.yml, and with the certificates that the file names.
webConfigSecret: ""
# With passwords in that file: serve the status page and the API without one.
publicPage: false
# slurmrestd does not show all of PrivateData, so readers without a password get no names of accounts, users, jobs or
# reservations, and before Slurm 26.05 none of nodes or partitions. Set this to serve them to every reader.
ignorePrivateData: false

# The volume for the counters. The claim is kept when the release is uninstalled.
persistence:
  size: 1Gi
  # The default is the cluster's default class.
  storageClass: ""
  existingClaim: ""

service:
  type: ClusterIP
  port: 10077
  annotations: {}

# These two need the Prometheus Operator. `labels` must match your Prometheus's selectors.
serviceMonitor:
  enabled: false
  labels: {}
  # The `cluster` label of every series. The default is the release's name.
  cluster: ""
  # Any fields of a ServiceMonitor's endpoint, such as scheme, tlsConfig and basicAuth.
  endpoint:
    interval: 30s
rules:
  enabled: false
  labels: {}

# One ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # The default is the release's namespace.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

resources:
  requests: {cpu: 50m, memory: 128Mi}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 10077
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
