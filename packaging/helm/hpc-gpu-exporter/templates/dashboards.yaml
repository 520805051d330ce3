{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $suffix := base $path | trimPrefix "hpc-gpu" | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "hpc-gpu-exporter.metadata" (merge (dict "root" $ "suffix" $suffix) $.Values.dashboards) }}
data:
  {{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- else }}
{{- fail "files/ has lost its links to dashboards/; copy the chart with `helm package`" }}
{{- end }}
{{- end }}
