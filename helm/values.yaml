# The operator and every proctor run from this image.
image:
  repository: aos-operator/operator
  tag: local
  pullPolicy: IfNotPresent

logLevel: info

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# The trusted container beside each sandbox. It idles for most of a trial, so it reserves little
# and may burst: a throttled proctor would release tasks late. Its storage holds the tasks' files
# and the journal; without a limit of its own, those would count against the sandbox's.
proctor:
  resources:
    requests: {cpu: 20m, memory: 64Mi, ephemeral-storage: 16Mi}
    limits: {cpu: "1", memory: 512Mi, ephemeral-storage: 8Gi}

# Streams with `sharing: Quota` that can run at once in one namespace. Each takes one PriorityClass
# from this pool, because a ResourceQuota can select pods by class but not by label.
machineClasses: 32

# Suites, journals and output. The claim is kept when the chart is uninstalled.
store:
  size: 10Gi
  # Empty means the cluster's default class.
  storageClassName: ""
  # Use this claim instead of creating one.
  existingClaim: ""

# What the cluster can give one sandbox. A task that asks for more, or for another type, is refused.
gpu:
  resource: nvidia.com/gpu
  perPod: 0
  type: ""

# For runs with suite.git. One repository is fetched at a time.
git:
  # HOST or HOST:PORT, reached over HTTPS. Write http://HOST to allow plain HTTP. [] turns suite.git off.
  allowedHosts: [github.com, gitlab.com, bitbucket.org, codeberg.org]
  # Of the download, and again of the files checked out.
  maxSize: 1Gi
  maxFiles: 200000
  # Of the process that fetches. It counts against resources.limits.memory.
  maxMemory: 512Mi
  timeout: 5m
