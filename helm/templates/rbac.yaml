{{- define "aos.binding" }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .release.Name }}
    namespace: {{ .release.Namespace }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- /* One ClusterRole, or one Role in each listed namespace. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
# No Secrets and no pods/exec: the operator talks to proctors over its own link.
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.Release.Name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "aos.labels" $ | nindent 4 }}
rules:
  # patch suspends a run that is out of credit, and delete implements ttlAfterFinished.
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [aos-operator.dev]
    resources: [benchmarktrials]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [aos-operator.dev]
    resources: [taskarrivals]
    verbs: [list, watch, create, patch]
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns/status, benchmarktrials/status, taskarrivals/status]
    verbs: [patch]
  # Some clusters require this permission to set blockOwnerDeletion.
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns/finalizers, benchmarktrials/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  # For pristine containers, in which graders run. The admission policy confines this to the operator's own pods.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, create, delete]
  # Events are listed because only they say why a pod is slow to start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, patch]
  # Services are read because a NetworkPolicy must select the pods behind a model's Service.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  {{- if not $namespace }}
  # These hold the cluster's own addresses, which a sandbox's NetworkPolicy closes if they are public.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $.Release.Name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "aos.labels" $ | nindent 4 }}
{{- include "aos.binding" (dict "kind" $kind "name" $.Release.Name "release" $.Release) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-own
  labels: {{- include "aos.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ .Release.Name }}-canary]
    verbs: [get]
  # The addresses of the operator's and the canary's pods show what the cluster's pods have.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- if .Values.store.s3.bucket }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Release.Name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-own
  labels: {{- include "aos.labels" . | nindent 4 }}
{{- include "aos.binding" (dict "kind" "Role" "name" (printf "%s-own" .Release.Name) "release" .Release) }}
