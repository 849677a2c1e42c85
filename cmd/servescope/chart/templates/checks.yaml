{{- if and .Values.prometheus.selector (not .Values.prometheus.url) }}
{{- fail "prometheus.selector needs prometheus.url" }}
{{- end }}
{{- if regexMatch "^([a-z]+://)?[^/]*@" .Values.prometheus.url }}
{{- fail "prometheus.url must not hold credentials, since anyone who can list pods would see them: use httpConfig" }}
{{- end }}
{{- range .Values.alerts.alertmanagers }}
{{- if regexMatch "^([a-z]+://)?[^/]*@" . }}
{{- fail "alerts.alertmanagers must not hold credentials, since anyone who can list pods would see them: use httpConfig" }}
{{- end }}
{{- end }}
{{- if .Values.agent.enabled }}
{{- if not .Values.kubernetes.enabled }}
{{- fail "agent.enabled needs kubernetes.enabled, by which the console finds the agents" }}
{{- end }}
{{- with .Values.agent.token }}
{{- if and .existingSecret (not $.Values.httpConfig.existingSecret) }}
{{- fail "agent.token needs httpConfig.existingSecret, with an entry that sends /etc/servescope/agent/token to the agents" }}
{{- end }}
{{- if and (eq .existingSecret (include "servescope.tokenSecret" $)) (eq .key $.Values.token.key) }}
{{- fail "agent.token must not be the console's token, since it is sent to pods in plain HTTP" }}
{{- end }}
{{- end }}
{{- end }}
