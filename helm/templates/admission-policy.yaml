{{- if .Values.admissionPolicy.enabled }}
# RBAC cannot limit which pods the operator creates, and permission to create any pod gives control of a node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", networking.k8s.io]
        apiVersions: [v1]
        resources: [pods, pods/ephemeralcontainers, resourcequotas, serviceaccounts, networkpolicies]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [aos-operator.dev]
        apiVersions: ["*"]
        resources: [benchmarkruns]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-operator
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}'
  variables:
    - name: making
      expression: "request.operation == 'DELETE' ? '' : request.resource.resource"
  validations:
    - message: the operator may touch only objects with its own label
      expression: >-
        variables.making == 'benchmarkruns' || [object, oldObject].all(it, it == null
          || it.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'aos-operator')
    - message: the operator may change a run only by suspending it
      expression: >-
        variables.making != 'benchmarkruns' || object.spec.suspend
        && oldObject.spec.all(field, field in object.spec)
        && object.spec.all(field, field == 'suspend'
          || field in oldObject.spec && object.spec[field] == oldObject.spec[field])
    - message: the operator's pods must use the ServiceAccount aos-sandbox
      expression: variables.making != 'pods' || object.spec.serviceAccountName == 'aos-sandbox'
    - message: the operator's pods may not reach into their node
      expression: >-
        variables.making != 'pods'
        || !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false)
        && !object.spec.?hostIPC.orValue(false)
        && object.spec.?volumes.orValue([]).all(it, !has(it.hostPath))
        && (object.spec.containers + object.spec.?initContainers.orValue([])).all(it,
          !it.?securityContext.?privileged.orValue(false)
          && size(it.?securityContext.?capabilities.?add.orValue([])) == 0)
    - message: the operator may add to a pod only an unprivileged container that is apart from the others
      expression: >-
        variables.making != 'pods' || object.spec.?ephemeralContainers.orValue([]).all(it,
          it in oldObject.spec.?ephemeralContainers.orValue([])
          || !has(it.targetContainerName) && !it.?securityContext.?privileged.orValue(false)
          && size(it.?securityContext.?capabilities.?add.orValue([])) == 0)
    - message: the operator's NetworkPolicies may select only its own pods
      expression: >-
        variables.making != 'networkpolicies'
        || object.spec.podSelector.?matchLabels[?'app.kubernetes.io/managed-by'].orValue('') == 'aos-operator'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}
  validationActions: [Deny]
{{- end }}
