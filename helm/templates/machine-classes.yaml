{{- range $index := until (int .Values.machineClasses) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "aos.machineClassPrefix" $ }}{{ $index }}
  labels: {{- include "aos.labels" $ | nindent 4 }}
value: 0
preemptionPolicy: Never
description: Marks the pods of one emulated machine for its ResourceQuota. It gives no priority.
{{- end }}
