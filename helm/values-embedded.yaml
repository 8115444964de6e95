# For the embedded cluster, whose node may have only two cores. A proctor idles for most of a trial,
# so here it reserves little and may burst.
proctor:
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {cpu: "1"}

# There is no registry, so an image that is missing stays missing unless it is loaded meanwhile.
sandbox:
  pullRetryLimit: 20s
retryBackoff: 1s
