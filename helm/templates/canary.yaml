# The canary accepts connections from anywhere on two ports. A sandbox's NetworkPolicy allows one and not the
# other, so each proctor can test whether that policy is enforced.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  replicas: {{ max 1 .Values.replicas }}
  selector:
    matchLabels: {{- include "aos.canarySelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "aos.canarySelector" . | nindent 8 }}
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        linkerd.io/inject: disabled
    spec:
      {{- include "aos.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 2
      containers:
        - name: canary
          {{- include "aos.container" . | nindent 10 }}
          command: [python, -m, aos_operator.protocol.canary]
          ports:
            - {name: allowed, containerPort: 8472}
            - {name: forbidden, containerPort: 8473}
          readinessProbe:
            tcpSocket: {port: forbidden}
            periodSeconds: 1
            timeoutSeconds: 5
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {cpu: 200m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  selector: {{- include "aos.canarySelector" . | nindent 4 }}
  ports:
    - {name: allowed, port: 8472}
    - {name: forbidden, port: 8473}
---
# Lets any pod reach the canary's ports, so that only the sandbox's own policy can block a connection.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "aos.canarySelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8472}, {port: 8473}]
