# For GKE Autopilot, which sets each container's storage limit to its request and allows a pod 10Gi in all.
# This leaves 7Gi for a run's machine.storage, which each run must set. Where pods cannot burst, Autopilot does
# the same to CPU and memory.
proctor:
  resources:
    requests: {cpu: 500m, memory: 512Mi, ephemeral-storage: 3Gi}
    limits: {cpu: 500m, memory: 512Mi, ephemeral-storage: 3Gi}

# The default of 1Gi would not hold a git suite's download and its checkout.
resources:
  requests: {memory: 1Gi, ephemeral-storage: 3Gi}
  limits: {ephemeral-storage: 3Gi}
