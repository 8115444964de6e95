# The operator, the canary, the relay and every proctor run from this image.
image:
  repository: aos-operator/operator
  tag: local
  pullPolicy: IfNotPresent
  # Names of Secrets in the operator's namespace. Sandbox pods name them too, so copy them into each namespace
  # that has runs.
  pullSecrets: []

# The namespaces that the operator watches. Empty means all. With a list, it gets no cluster-wide permissions.
# A run in any other namespace stays Pending. If you delete a listed namespace, the operator logs its refused
# requests until you take it off the list.
namespaces: []

# More than one replica needs store.s3. The one that holds a Lease leads, and the others stand by and serve
# aosctl. A stopped leader hands over within 2 s, and a crashed one is replaced after 15 s. A leader that
# cannot renew its Lease for 10 s exits.
replicas: 1

# debug adds releases, admissions and retried calls.
logLevel: info

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# Scheduling of the operator and the canary's pods, which hold the relay too. A run schedules its own
# sandboxes with spec.pod.
nodeSelector: {}
tolerations: []
priorityClassName: ""

# Annotations for the operator's ServiceAccount, such as a cloud's workload identity.
serviceAccountAnnotations: {}

crds:
  # Turn this off for a second release on the same cluster.
  install: true

# Stops the operator from creating any pod that is not a sandbox, or changing objects that it did not create.
admissionPolicy:
  enabled: true

# Where suites, journals and output are stored: on a volume, unless s3.bucket is set. Uninstalling keeps the
# data.
store:
  size: 10Gi
  # Empty means a copy of the cluster's default class, whose volumes outlive their namespace. The copy is
  # named aos-operator-retained-CLASS, and stays after an uninstall. `helm template`, as Argo CD runs it, makes
  # no copy.
  storageClassName: ""
  # Use this claim instead of creating one.
  existingClaim: ""
  # The operator needs s3:ListBucket, GetObject, PutObject, DeleteObject and AbortMultipartUpload, and the
  # server must support conditional writes (If-None-Match). Turn versioning off, and expire incomplete
  # uploads. For a private CA, set SSL_CERT_FILE in a derived image.
  # A running trial writes its journal at each change of a task, and every 2 to 30 s for its samples (0.1 s
  # for each of its run's concurrent trials). Each write is a new object, and these are joined when the try
  # ends, so no key is written twice, which suits Cloudflare R2's limit of one write a second. A write costs
  # one PUT and about one GET, and each byte is sent up to four times.
  s3:
    bucket: ""
    prefix: ""
    # Empty means AWS.
    endpoint: ""
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty means workload identity.
    credentialsSecret: ""

sandbox:
  # The image used in place of aos-operator/sandbox:local: for the starter suite, and for tasks that name
  # none.
  defaultImage: aos-operator/sandbox:local
  # The image used in place of aos-operator/desktop:local. `aosctl install --desktop` builds it and sets this.
  desktopImage: aos-operator/desktop:local
  # A pod is stopped this long after the last moment at which its trial could need it. If the operator is down
  # for longer, the results that are still in pods are lost.
  orphanGrace: 12h
  # How long the kubelet may keep failing to pull an image before the pod is given up.
  pullRetryLimit: 10m

# The trusted container beside each sandbox. The requests are for one task, and the limits leave room for
# parsing an agent's files. Its storage holds the tasks' files and the journal; without a limit of its own,
# those would count against the sandbox's. Admission may resize it, if its limits still cover its CPU request,
# 512Mi of memory and 1Gi of storage.
proctor:
  resources:
    requests: {cpu: 100m, memory: 192Mi, ephemeral-storage: 16Mi}
    limits: {cpu: 500m, memory: 512Mi, ephemeral-storage: 8Gi}
  # Added to the requests, up to the limits, for each further task of a Container or Pod stream.
  perExtraTask: {cpu: 25m, memory: 4Mi}

# The most sandbox pods at once, over all runs. When runs must wait, the one with the fewest goes first.
# Running trials are never stopped to free capacity, so shares even out as trials end. Pre-warmed pods count,
# and those kept by keepSandbox do not. A Quota stream counts as the tasks that fit its machine plus its
# pre-warmed pods, and its run is rejected if more tasks fit that machine at once than this allows.
maxSandboxes: 500

# The delay before the first retry of a trial or a pod. It doubles with each further retry, up to 5m.
retryBackoff: 5s

# How many streams with `sharing: Quota` can run at once in one namespace. Each takes one PriorityClass from a
# pool of this size, because a ResourceQuota can select pods by class but not by label.
machineClasses: 32

network:
  # No agent but reference and noop starts unless its pod's NetworkPolicy was seen to be enforced, or its run
  # accepts an open network. If this is true, there is neither exception.
  requireEnforcement: false
  # Ranges that sandboxes may not reach, besides the private and link-local ones and the cluster's own.
  closedRanges: []
  # With `namespaces`, the operator cannot read the public ranges of the cluster's nodes, pods, Services and
  # API server. Each `aosctl install` then writes them here, and `aosctl doctor` checks them.
  clusterRanges: []
  # The cluster's DNS pods.
  dns:
    namespace: kube-system
    # Empty means both k8s-app: kube-dns and k8s-app: node-local-dns.
    podLabels: {}
  # A proxy for https:// models, judges, git suites and registries.allowedHosts. Nothing else uses it, and no
  # sandbox is told of it. It must support CONNECT.
  proxy:
    # http://HOST:PORT or https://HOST:PORT, with no credentials in it.
    url: ""
    # A Secret with the keys username and password. Copy it into each namespace that has runs. Without it, a
    # run must name the proxy in its network.allow, since its agents could use the proxy too.
    credentialsSecret: ""
    # Hosts that bypass the proxy: a name with its subdomains, an address, or a range such as 10.0.0.0/8.
    # A range matches only URLs that contain an address. In a URL, write a Service as NAME.NAMESPACE.svc.
    noProxy: [.svc, .cluster.local]
  # Certificates in PEM, trusted besides the public roots for models, judges, git suites, registries and the
  # proxy, but not for the API server, the store or sandboxes. Pass a file with
  # --set-file network.caBundle=ca.pem.
  caBundle: ""

# The GPUs that the cluster can give one sandbox. A task that asks for more, or another type, is rejected.
gpu:
  resource: nvidia.com/gpu
  perPod: 0
  type: ""

# Limits for runs with suite.git. One repository is fetched at a time.
git:
  # Each is HOST or HOST:PORT, reached over HTTPS. Write http://HOST to allow plain HTTP. An empty list turns
  # suite.git off.
  allowedHosts: [github.com, gitlab.com, bitbucket.org, codeberg.org]
  # The limit on the download, and separately on the files that are checked out.
  maxSize: 1Gi
  maxFiles: 200000
  # The memory limit of the process that fetches. It counts against resources.limits.memory.
  maxMemory: 512Mi
  timeout: 5m

registries:
  # Where the operator may read an image's ENTRYPOINT and USER, with no login. Each is HOST or HOST:PORT, as
  # in an image's name. For other registries and for private images, aosctl reads them.
  allowedHosts:
    [docker.io, ghcr.io, quay.io, gcr.io, registry.k8s.io, public.ecr.aws, mcr.microsoft.com, nvcr.io]

monitoring:
  # ConfigMaps for Grafana's sidecar. Their uids are fixed, so enable them in only one release per Grafana.
  dashboards:
    enabled: true
    # Empty means the release's namespace.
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
