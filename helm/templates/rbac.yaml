apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
---
# No Secrets and no pods/exec: the operator talks to proctors over its own link.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
rules:
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns]
    verbs: [list, watch]
  - apiGroups: [aos-operator.dev]
    resources: [benchmarktrials]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [aos-operator.dev]
    resources: [taskarrivals]
    verbs: [list, watch, create, patch]
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns/status, benchmarktrials/status, taskarrivals/status]
    verbs: [patch]
  # Some clusters ask for this before a child may block its owner's deletion.
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns/finalizers, benchmarktrials/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
