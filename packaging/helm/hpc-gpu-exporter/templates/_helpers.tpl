{{- define "hpc-gpu-exporter.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "hpc-gpu-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The name and key of the Secret with the token, as JSON. `helm upgrade --reuse-values` may lack `slinky`. */}}
{{- define "hpc-gpu-exporter.tokenSecret" -}}
{{- $issued := dict "name" (printf "%s-token" (include "hpc-gpu-exporter.name" .)) "key" "SLURM_JWT" -}}
{{- (.Values.slinky).enabled | empty | ternary .Values.slurm.tokenSecret $issued | toJson -}}
{{- end }}

{{/* Takes the chart as `root`, and optionally `suffix`, `namespace`, `labels` and `annotations`. */}}
{{- define "hpc-gpu-exporter.metadata" -}}
metadata:
  name: {{ include "hpc-gpu-exporter.name" .root }}{{ .suffix }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- include "hpc-gpu-exporter.selector" .root | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- range $key, $value := .labels }}
    {{ $key }}: {{ $value | quote }}
    {{- end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
