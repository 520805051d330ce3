{{- if (.Values.slinky).enabled }}
{{- if .Values.slurm.tokenSecret.name }}
{{- fail "set either slinky.enabled or slurm.tokenSecret.name, not both" }}
{{- end }}
apiVersion: slinky.slurm.net/v1beta1
kind: Token
{{ include "hpc-gpu-exporter.metadata" (dict "root" .) }}
spec:
  username: {{ quote .Values.slinky.user }}
  jwtKeyRef: {{ toJson .Values.slinky.jwtKeySecret }}
  secretRef: {{ include "hpc-gpu-exporter.tokenSecret" . }}
  # Slinky renews a token when a fifth of its life is left, and the kubelet can take minutes to update the file.
  lifetime: 1h
  refresh: true
{{- end }}
