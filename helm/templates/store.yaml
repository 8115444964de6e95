{{- if not (or .Values.store.existingClaim .Values.store.s3.bucket) }}
{{- $name := printf "%s-store" .Release.Name }}
{{- $wanted := .Values.store.storageClassName | default "" | toString }}
{{- /* The claim's class and volume, where something fixes them. `helm template` looks nothing up. */}}
{{- $binding := dict }}
{{- /* The claim asks for no more than a retained volume holds, since not every volume can grow. It notes
       the store.size that it fell short of, and upgrades keep its request until that changes. */}}
{{- $size := .Values.store.size | toString }}
{{- $capped := "" }}
{{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name }}
{{- if $claim }}
  {{- $binding = pick $claim.spec "storageClassName" "volumeName" }}
  {{- if eq $size (dig "annotations" "aos-operator.dev/capped-from" "" $claim.metadata) }}
    {{- $capped = $claim.spec.resources.requests.storage }}
  {{- end }}
{{- else }}
  {{- /* The newest volume that an earlier claim of this name left behind. */}}
  {{- $retained := dict }}
  {{- range (lookup "v1" "PersistentVolume" "" "").items }}
    {{- $owner := printf "%s/%s" (dig "claimRef" "namespace" "" .spec) (dig "claimRef" "name" "" .spec) }}
    {{- if and (eq $owner (printf "%s/%s" $.Release.Namespace $name))
          (eq .spec.persistentVolumeReclaimPolicy "Retain") (not .metadata.deletionTimestamp)
          (gt .metadata.creationTimestamp (dig "metadata" "creationTimestamp" "" $retained)) }}
      {{- $retained = . }}
    {{- end }}
  {{- end }}
  {{- if $retained }}
    {{- $volume := $retained.metadata.name }}
    {{- $class := $retained.spec.storageClassName | default "" }}
    {{- if $retained.spec.claimRef.uid }}
      {{- fail (printf "the volume %s holds an earlier installation's results. To use them, run `kubectl patch pv %s -p '{\"spec\":{\"claimRef\":{\"uid\":null}}}'` and install again. To start without them, run `kubectl delete pv %s`" $volume $volume $volume) }}
    {{- end }}
    {{- if and $wanted (ne $wanted $class) }}
      {{- fail (printf "the volume %s holds an earlier installation's results, and its class is %q. Remove store.storageClassName to use them, or run `kubectl delete pv %s` to start without them" $volume $class $volume) }}
    {{- end }}
    {{- $binding = dict "storageClassName" $class "volumeName" $volume }}
    {{- $capacity := $retained.spec.capacity.storage }}
    {{- if lt (include "aos.bytes" $capacity | float64) (include "aos.bytes" $size | float64) }}
      {{- $capped = $capacity }}
    {{- end }}
  {{- else if not $wanted }}
    {{- /* Kubernetes takes the newest of the default classes. */}}
    {{- $default := dict }}
    {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
      {{- $marks := pick (.metadata.annotations | default dict)
            "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" }}
      {{- if and (has "true" (values $marks))
            (gt .metadata.creationTimestamp (dig "metadata" "creationTimestamp" "" $default)) }}
        {{- $default = . }}
      {{- end }}
    {{- end }}
    {{- if and $default (ne $default.reclaimPolicy "Retain") (ne $default.provisioner "kubernetes.io/no-provisioner") }}
      {{- $class := printf "%s-retained-%s" .Release.Name $default.metadata.name }}
      {{- $binding = dict "storageClassName" $class }}
      {{- if not (lookup "storage.k8s.io/v1" "StorageClass" "" $class) }}
# The default class, except that its volumes outlive their claims, and so their namespace.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ $class }}
  labels: {{- include "aos.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
reclaimPolicy: Retain
{{ omit $default "apiVersion" "kind" "metadata" "reclaimPolicy" | toYaml }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with $wanted }}
  {{- $_ := set $binding "storageClassName" . }}
{{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "aos.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    {{- if $capped }}
    aos-operator.dev/capped-from: {{ $size | quote }}
    {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $binding }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  resources:
    requests:
      storage: {{ $capped | default .Values.store.size }}
{{- end }}
