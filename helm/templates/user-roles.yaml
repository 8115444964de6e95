# Anyone who may create a run may in effect create pods, as with a Job, so this is aggregated to `edit`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels:
    {{- include "aos.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns, taskarrivals]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [aos-operator.dev]
    resources: [benchmarktrials]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels:
    {{- include "aos.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [aos-operator.dev]
    resources: [benchmarkruns, benchmarktrials, taskarrivals]
    verbs: [get, list, watch]
---
# Lets aosctl reach the store. The chart binds it to nobody, since it exposes every run's results and graders.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-store-user
  labels: {{- include "aos.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
