# The canary accepts connections from anywhere on two ports. A sandbox's NetworkPolicy allows one and not the
# other, so each proctor can test whether that policy is enforced. Beside it runs the relay, through which
# proctors reach an endpoint that has no key. Trials depend on both, so there are at least two replicas.
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (printf "%s-relay" .Release.Name) }}
# The operator signs the relay's tickets with this key.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-relay
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
data:
  key: {{ dig "data" "key" (randAlphaNum 48 | b64enc) $earlier | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  replicas: {{ max 2 .Values.replicas }}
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
      {{- /* A pod on a dead node is replaced after 20 s, in place of Kubernetes' 5 min. */}}
      {{- $tolerations := .Values.tolerations }}
      {{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/unreachable" }}
      {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 20) }}
      {{- end }}
      {{- include "aos.pod" (dict "Values" (set (deepCopy .Values) "tolerations" $tolerations)) | nindent 6 }}
      automountServiceAccountToken: false
      # The relay ends as soon as its requests have. A model may take this long over one.
      terminationGracePeriodSeconds: 900
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "aos.canarySelector" . | nindent 14 }}
      containers:
        - name: canary
          {{- include "aos.container" . | nindent 10 }}
          command: [python, -m, aos_operator.protocol.canary]
          ports:
            - {name: allowed, containerPort: 8472}
            - {name: forbidden, containerPort: 8473}
          startupProbe:
            tcpSocket: {port: allowed}
            periodSeconds: 1
            failureThreshold: 300
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {cpu: 200m, memory: 64Mi}
        - name: relay
          {{- include "aos.container" . | nindent 10 }}
          command: [python, -m, aos_operator.outbound.relay]
          ports:
            - {name: relay, containerPort: 8476}
          startupProbe:
            tcpSocket: {port: relay}
            periodSeconds: 1
            failureThreshold: 300
          # It has no limit on CPU, since throttling would show in a model's latency.
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: relay, mountPath: /relay, readOnly: true}
      volumes:
        - name: relay
          secret: {secretName: {{ .Release.Name }}-relay}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "aos.canarySelector" . | nindent 6 }}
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
    - {name: relay, port: 8476}
---
# Lets any pod reach the canary's ports, so that only the sandbox's own policy can block a connection.
# Egress is open, since a run's endpoint may be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-canary
  labels: {{- include "aos.canarySelector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "aos.canarySelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: [{}]
  ingress:
    - ports: [{port: 8472}, {port: 8473}, {port: 8476}]
