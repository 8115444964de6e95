apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
spec:
  # Two operators must never share a store, not even during an upgrade.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "aos.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "aos.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "aos.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, aos_operator.controller]
          env:
            - name: AOS_OPERATOR_SETTINGS
              value: {{ dict
                "storePath" "/store"
                "logLevel" .Values.logLevel
                "proctorImage" (include "aos.image" .)
                "proctorPullPolicy" .Values.image.pullPolicy
                "proctorResources" .Values.proctor.resources
                "machineClassPrefix" (include "aos.machineClassPrefix" .)
                "machineClasses" .Values.machineClasses
                "gpuResource" .Values.gpu.resource
                "gpusPerPod" .Values.gpu.perPod
                "gpuType" .Values.gpu.type
                "git" (merge (dict "scratchPath" "/scratch") .Values.git)
                | toJson | quote }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: tmp, mountPath: /tmp}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.existingClaim | default (printf "%s-store" .Release.Name) }}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        # For one fetch from git at a time. The operator bounds it: a sizeLimit would evict the pod.
        - name: scratch
          emptyDir: {}
