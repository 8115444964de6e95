# The operator, the canary and every proctor run from this image.
image:
  repository: aos-operator/operator
  tag: local
  pullPolicy: IfNotPresent
  # Names of Secrets. Sandbox pods name them too, so copy them into each namespace that has runs.
  pullSecrets: []

# The namespaces in which runs are carried out. Empty means all. With a list, the operator gets no
# cluster-wide right.
namespaces: []

# More than one needs store.s3. One replica leads, and the others stand by.
replicas: 1

logLevel: info

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# For the operator and the canary. A run places its own sandboxes, with spec.pod.
nodeSelector: {}
tolerations: []
priorityClassName: ""

# On the operator's ServiceAccount, for a cloud's workload identity.
serviceAccountAnnotations: {}

crds:
  # Off for a second release on the same cluster.
  install: true

# Refuses the operator any pod that is not a sandbox, and any change to what it did not make.
admissionPolicy:
  enabled: true

# Suites, journals and output: on a volume, unless s3.bucket is set. Uninstalling keeps either.
store:
  size: 10Gi
  # Empty means the cluster's default class.
  storageClassName: ""
  # Use this claim instead of creating one.
  existingClaim: ""
  s3:
    bucket: ""
    prefix: ""
    # Empty means AWS.
    endpoint: ""
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty means workload identity.
    credentialsSecret: ""

sandbox:
  # Stands for aos-operator/sandbox:local, the image of the starter suite and of tasks that name none.
  defaultImage: aos-operator/sandbox:local
  # A pod is ended this long after the last moment at which its trial could need it. An operator that
  # is away for longer loses the results that were waiting in pods.
  orphanGrace: 12h
  # How long the kubelet may keep failing to pull an image before the pod is given up.
  pullRetryLimit: 10m

# The trusted container beside each sandbox. Requests default to the limits. Its storage holds the tasks'
# files and the journal; without a limit of its own, those would count against the sandbox's.
proctor:
  resources:
    requests: {ephemeral-storage: 16Mi}
    limits: {cpu: 500m, memory: 512Mi, ephemeral-storage: 8Gi}

# Sandbox pods at once, over all runs. When runs have to wait, the one that has fewest goes first.
maxSandboxes: 500

# The pause before the first retry of a trial or a pod. It doubles with each further one, up to 5m.
retryBackoff: 5s

# Streams with `sharing: Quota` that can run at once in one namespace. Each takes one PriorityClass
# from this pool, because a ResourceQuota can select pods by class but not by label.
machineClasses: 32

network:
  # No agent starts, in any run, unless its pod was seen to be held to its NetworkPolicy.
  requireEnforcement: false
  # Closed to sandboxes besides the private and link-local ranges. List any public range of the
  # cluster's own: its pods, nodes or API server.
  closedRanges: []
  # The cluster's DNS pods.
  dns:
    namespace: kube-system
    # Empty means k8s-app: kube-dns.
    podLabels: {}
  # For https:// models, judges and git suites. Nothing else uses it, and no sandbox is told of it.
  proxy:
    # http://HOST:PORT or https://HOST:PORT, with no credentials in it.
    url: ""
    # A Secret with the keys username and password. Copy it into each namespace that has runs. Without it, a
    # run must name the proxy in its network.allow, since its agents could use the proxy too.
    credentialsSecret: ""
    # Reached directly: a name with its subdomains, an address, or a range such as 10.0.0.0/8.
    noProxy: [.svc, .cluster.local]
  # Certificates in PEM, trusted besides the public roots for models, judges, git suites and the proxy.
  caBundle: ""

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

monitoring:
  # ConfigMaps for Grafana's sidecar.
  dashboards:
    enabled: true
    # Empty means the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}
  # These two need the Prometheus operator. Give the labels that its Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 5s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
