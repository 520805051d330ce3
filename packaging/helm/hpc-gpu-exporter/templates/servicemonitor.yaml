{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "hpc-gpu-exporter.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "hpc-gpu-exporter.selector" . | nindent 6 }}
  endpoints:
    - port: http
      {{- with omit .Values.serviceMonitor.endpoint "relabelings" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      # A new pod has a new name and address, but must continue the old pod's series.
      relabelings:
        - {action: labeldrop, regex: pod}
        - {action: replace, targetLabel: instance, replacement: {{ include "hpc-gpu-exporter.name" . }}.{{ .Release.Namespace }}}
        - {action: replace, targetLabel: job, replacement: hpc-gpu}
        - {action: replace, targetLabel: cluster, replacement: {{ .Values.serviceMonitor.cluster | default .Release.Name | quote }}}
        {{- range .Values.serviceMonitor.endpoint.relabelings }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
