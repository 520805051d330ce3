image:
  # Required. Build the image from the Dockerfile, and push it to your registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # As in [{name: registry-login}].
  pullSecrets: []

slurm:
  # slurmrestd, as in https://slurmrestd.example.org:6820. Required, but with slinky.enabled the default is
  # http://slurm-restapi:6820, the Service of a Slinky release named slurm.
  restUrl: ""
  # A Secret in this namespace with the output of `scontrol token`. Required without slinky.enabled.
  # The Secret of a Slinky Token of your own has the key SLURM_JWT. A renewed token needs no restart.
  tokenSecret: {name: "", key: token}
  # A Secret with the CA of slurmrestd's certificate, if that is a private CA.
  caSecret: {name: "", key: ca.crt}

# Has Slinky's operator, 1.1 or later, issue the token and renew it. Install the chart in Slurm's namespace.
slinky:
  enabled: false
  # The token's user. With PrivateData, it must be an operator.
  user: nobody
  # Slurm's signing key, which Slinky names after its release. Only the operator reads it.
  jwtKeySecret: {name: slurm-auth-jwt, key: jwt.key}

# Finds jobs that leave their GPUs idle: gives --collector.jobs, and adds the rules for jobs to `rules`.
idleJobs: false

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
