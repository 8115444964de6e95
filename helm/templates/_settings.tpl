{{/* The operator's settings, in the form that controller/settings.py reads. */}}
{{- define "aos.settings" -}}
namespace: {{ .Release.Namespace | quote }}
release: {{ .Release.Name | quote }}
namespaces: {{ toJson .Values.namespaces }}
logLevel: {{ .Values.logLevel }}
storePath: /store
{{- if .Values.store.s3.bucket }}
s3: {{ omit .Values.store.s3 "credentialsSecret" | toJson }}
{{- end }}
proctorImage: {{ include "aos.image" . | quote }}
proctorPullPolicy: {{ .Values.image.pullPolicy }}
proctorResources: {{ toJson .Values.proctor.resources }}
proctorPerExtraTask: {{ toJson .Values.proctor.perExtraTask }}
pullSecrets: {{ toJson .Values.image.pullSecrets }}
sandbox: {{ toJson .Values.sandbox }}
network: {{ toJson .Values.network }}
machineClassPrefix: {{ include "aos.machineClassPrefix" . }}
maxSandboxes: {{ .Values.maxSandboxes }}
retryBackoff: {{ .Values.retryBackoff | quote }}
machineClasses: {{ .Values.machineClasses }}
gpuResource: {{ .Values.gpu.resource | quote }}
gpusPerPod: {{ .Values.gpu.perPod }}
gpuType: {{ .Values.gpu.type | quote }}
git: {{ merge (dict "scratchPath" "/scratch") .Values.git | toJson }}
registries: {{ toJson .Values.registries }}
{{- end }}
