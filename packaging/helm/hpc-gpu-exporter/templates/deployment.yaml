apiVersion: apps/v1
kind: Deployment
{{ include "hpc-gpu-exporter.metadata" (dict "root" .) }}
spec:
  # Two pods would count every GPU twice, and only one can lock the state.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "hpc-gpu-exporter.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "hpc-gpu-exporter.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: exporter
          {{- $repository := required "set image.repository to the image that you built from the Dockerfile" .Values.image.repository }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- $url := .Values.slurm.restUrl | default ((.Values.slinky).enabled | empty | ternary "" "http://slurm-restapi:6820") }}
            - {{ required "set slurm.restUrl to the URL of slurmrestd" $url | printf "--slurm.rest-url=%s" | quote }}
            - --slurm.rest-token-file=/etc/hpc-gpu-exporter/token/token
            - --state-dir=/var/lib/hpc-gpu-exporter
            {{- if .Values.slurm.caSecret.name }}
            - --slurm.rest-ca-file=/etc/hpc-gpu-exporter/ca/ca.crt
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - --web.config.file=/etc/hpc-gpu-exporter/web/web.yml
            {{- end }}
            {{- if .Values.publicPage }}
            - --web.public-page
            {{- end }}
            {{- if .Values.ignorePrivateData }}
            - --web.ignore-private-data
            {{- end }}
            {{- if and .Values.idleJobs (not (has "--collector.jobs" .Values.extraArgs)) }}
            - --collector.jobs
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.extraEnv }}
          ports:
            - {name: http, containerPort: 10077}
          # Not /-/ready: that fails while Slurm is down, which is when Prometheus needs hpc_gpu_source_up.
          {{- range list "livenessProbe" "readinessProbe" }}
          {{ . }}:
            timeoutSeconds: 5
            {{- if $.Values.webConfigSecret }}
            tcpSocket: {port: http}
            {{- else }}
            httpGet: {port: http, path: /-/healthy}
            {{- end }}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Without subPath, so that a renewed Secret reaches the running pod.
          volumeMounts:
            - {name: state, mountPath: /var/lib/hpc-gpu-exporter}
            - {name: token, mountPath: /etc/hpc-gpu-exporter/token, readOnly: true}
            {{- if .Values.slurm.caSecret.name }}
            - {name: ca, mountPath: /etc/hpc-gpu-exporter/ca, readOnly: true}
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - {name: web, mountPath: /etc/hpc-gpu-exporter/web, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "hpc-gpu-exporter.name" .) | quote }}
        - name: token
          secret:
            {{- $token := include "hpc-gpu-exporter.tokenSecret" . | fromJson }}
            secretName: {{ required "set slurm.tokenSecret.name to a Secret with the output of `scontrol token`, or set slinky.enabled" $token.name | quote }}
            items: [{key: {{ quote $token.key }}, path: token}]
        {{- with .Values.slurm.caSecret.name }}
        - name: ca
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $.Values.slurm.caSecret.key }}, path: ca.crt}]
        {{- end }}
        {{- with .Values.webConfigSecret }}
        - name: web
          secret: {secretName: {{ quote . }}}
        {{- end }}
