{{- $settings := .Values.monitoring.serviceMonitor }}
{{- if $settings.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge (include "aos.labels" . | fromYaml) ($settings.labels | default dict) | toJson }}
spec:
  # The rules and dashboards expect the job aos-operator, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "aos.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with $settings.interval }}
      interval: {{ . | quote }}
      {{- end }}
      # Keeps each run's `namespace` label, which Prometheus would replace with the operator's.
      honorLabels: true
{{- end }}
