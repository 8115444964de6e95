{{- $s3 := .Values.store.s3 }}
{{- if and (gt (int .Values.replicas) 1) (not $s3.bucket) }}
{{- fail "replicas: two operators cannot share a volume; set store.s3.bucket, or leave replicas at 1" }}
{{- end }}
{{- $proxy := .Values.network.proxy | default dict }}
{{- $ca := .Values.network.caBundle | default "" }}
{{- /* Checked here and not in the schema, whose error would print the value with any password in it. */}}
{{- if and $proxy.url (not (regexMatch "^https?://[-a-zA-Z0-9.]+(:[0-9]{1,5})?/?$" $proxy.url)) }}
{{- fail "network.proxy.url: give http://HOST:PORT or https://HOST:PORT; credentials go in network.proxy.credentialsSecret" }}
{{- end }}
{{- if and $ca (or (contains "PRIVATE KEY" $ca) (not (contains "-----BEGIN CERTIFICATE-----" $ca))) }}
{{- fail "network.caBundle: give certificates in PEM and no key, as with --set-file network.caBundle=ca.pem" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $s3.bucket }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  # Only one pod may use the store's volume, even during an upgrade.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "aos.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "aos.labels" . | nindent 8 }}
    spec:
      {{- include "aos.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: 10
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "aos.selector" . | nindent 14 }}
      containers:
        - name: operator
          {{- include "aos.container" . | nindent 10 }}
          command: [python, -m, aos_operator.controller]
          env:
            - name: AOS_OPERATOR_SETTINGS
              value: {{ include "aos.settings" . | fromYaml | toJson | quote }}
            {{- /* The proxy and CA variables for git suites and registries. outbound/route.py reads them. */}}
            {{- if $proxy.url }}
            - {name: AOS_PROXY_URL, value: {{ $proxy.url | quote }}}
            - {name: AOS_NO_PROXY, value: {{ join "," $proxy.noProxy | quote }}}
            {{- with $proxy.credentialsSecret }}
            - name: AOS_PROXY_USERNAME
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: username}}
            - name: AOS_PROXY_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: password}}
            {{- end }}
            {{- end }}
            {{- with $ca }}
            - {name: AOS_CA_BUNDLE, value: {{ toJson . }}}
            {{- end }}
          {{- if and $s3.bucket $s3.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ $s3.credentialsSecret | quote }}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- if not $s3.bucket }}
            - {name: store, mountPath: /store}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            - {name: scratch, mountPath: /scratch}
            - {name: relay, mountPath: /relay, readOnly: true}
      volumes:
        {{- if not $s3.bucket }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.existingClaim | default (printf "%s-store" .Release.Name) }}
        {{- end }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        # Scratch space for git fetches. The operator limits its size, since a sizeLimit would evict the pod.
        - name: scratch
          emptyDir: {}
        - name: relay
          secret: {secretName: {{ .Release.Name }}-relay}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "aos.selector" . | nindent 6 }}
{{- end }}
