{{- define "aos.selector" -}}
app.kubernetes.io/name: aos-operator
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "aos.labels" -}}
{{ include "aos.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "aos.canarySelector" -}}
app.kubernetes.io/name: aos-operator-canary
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "aos.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "aos.machineClassPrefix" -}}
{{ .Release.Name }}-machine-
{{- end }}

{{/* The number of bytes in a quantity such as 1.5Gi. */}}
{{- define "aos.bytes" -}}
{{- $unit := regexFind "[A-Za-z]*$" . }}
{{- $bytes := trimSuffix $unit . | float64 }}
{{- range until (get (dict "k" 1 "K" 1 "M" 2 "G" 3 "T" 4 "P" 5 "E" 6) (trimSuffix "i" $unit) | int) }}
  {{- $bytes = mulf $bytes (hasSuffix "i" $unit | ternary 1024 1000) }}
{{- end }}
{{- if eq $unit "m" }}{{ divf $bytes 1000 }}{{ else }}{{ $bytes }}{{ end }}
{{- end }}

{{/* What the operator's and the canary's pods have in common. */}}
{{- define "aos.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- end }}

{{- define "aos.container" -}}
image: {{ include "aos.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
