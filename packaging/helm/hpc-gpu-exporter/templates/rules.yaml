{{- if .Values.rules.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hpc-gpu-exporter.metadata" (dict "root" . "labels" .Values.rules.labels) }}
spec:
  groups:
    {{- range empty .Values.idleJobs | ternary (list "hpc-gpu") (list "hpc-gpu" "hpc-gpu-jobs") }}
    {{- $rules := printf "files/%s.rules.yml" . | $.Files.Get | fromYaml }}
    {{- required "files/ has lost its links to alerts/; copy the chart with `helm package`" $rules.groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
