{{- define "aos.selector" -}}
app.kubernetes.io/name: aos-operator
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "aos.labels" -}}
{{ include "aos.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "aos.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "aos.machineClassPrefix" -}}
{{ .Release.Name }}-machine-
{{- end }}
