# For the embedded cluster, whose node may have only two cores. A proctor idles for most of a trial,
# so here it reserves little and may burst.
proctor:
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {cpu: "1"}
  perExtraTask: {cpu: 0}

# The embedded cluster has no registry, so retrying a pull only helps if the image is loaded meanwhile.
sandbox:
  pullRetryLimit: 20s
retryBackoff: 1s

# aosctl records each image that it loads into the node.
registries:
  allowedHosts: []
