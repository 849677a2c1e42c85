{{- $name := include "servescope.name" . -}}
{{- $agentToken := and .Values.agent.enabled .Values.agent.token.existingSecret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "servescope.labels" . | nindent 4 }}
spec:
  # A data folder has one server at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "servescope.consoleSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "servescope.consoleSelector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The file is read only at the start, so a change must replace the pod.
        checksum/thresholds: {{ toYaml .Values.thresholds | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "servescope.podSpec" (dict "image" .Values.image "pod" .Values) | nindent 6 }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ .Values.kubernetes.enabled }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" }}
      securityContext: {{- mergeOverwrite $security (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      containers:
        - name: servescope
          {{- include "servescope.image" . | nindent 10 }}
          command: [/usr/local/bin/servescope]
          args:
            - --listen=:8202
            - --data-dir=/var/lib/servescope
            {{- if .Values.kubernetes.enabled }}
            - --kubernetes{{ with include "servescope.namespaces" . }}={{ . }}{{ end }}
            {{- with .Values.kubernetes.selector }}
            - {{ print "--kubernetes-selector=" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.prometheus.url }}
            - {{ print "--prometheus=" . | quote }}
            {{- end }}
            {{- with .Values.prometheus.selector }}
            - {{ print "--prometheus-selector=" . | quote }}
            {{- end }}
            {{- range .Values.alerts.alertmanagers }}
            - {{ print "--alertmanager=" . | quote }}
            {{- end }}
            {{- if .Values.thresholds }}
            - --thresholds=/etc/servescope/thresholds/thresholds.yaml
            {{- end }}
            {{- if .Values.httpConfig.existingSecret }}
            - --http-config=/etc/servescope/http/{{ .Values.httpConfig.key }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: SERVESCOPE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "servescope.tokenSecret" . | quote }}, key: {{ quote .Values.token.key }}}
            {{- if .Values.alerts.webhooks.existingSecret }}
            - name: SERVESCOPE_WEBHOOK
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.alerts.webhooks.existingSecret }}, key: {{ quote .Values.alerts.webhooks.key }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8202}
          # Opening a large history may take minutes.
          startupProbe:
            {{- include "servescope.probe" . | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe: {{- include "servescope.probe" . | nindent 12 }}
          livenessProbe:
            {{- include "servescope.probe" . | nindent 12 }}
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "servescope.restrictedContainer" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/servescope}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.thresholds }}
            - {name: thresholds, mountPath: /etc/servescope/thresholds, readOnly: true}
            {{- end }}
            {{- if .Values.httpConfig.existingSecret }}
            - {name: http-config, mountPath: /etc/servescope/http, readOnly: true}
            {{- end }}
            {{- if $agentToken }}
            - {name: agent-token, mountPath: /etc/servescope/agent, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.thresholds }}
        - name: thresholds
          configMap: {name: {{ $name }}}
        {{- end }}
        {{- with .Values.httpConfig.existingSecret }}
        - name: http-config
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if $agentToken }}
        - name: agent-token
          secret:
            secretName: {{ quote $agentToken }}
            items: [{key: {{ quote .Values.agent.token.key }}, path: token}]
        {{- end }}
