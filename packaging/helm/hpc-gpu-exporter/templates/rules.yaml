{{- if .Values.rules.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hpc-gpu-exporter.metadata" (dict "root" . "labels" .Values.rules.labels) }}
spec:
  {{- $rules := .Files.Get "files/hpc-gpu.rules.yml" | fromYaml }}
  groups: {{- required "files/ has lost its links to alerts/; copy the chart with `helm package`" $rules.groups | toYaml | nindent 4 }}
{{- end }}
