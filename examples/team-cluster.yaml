# A run on a shared cluster: on nodes of its own, with no network, and only if that is seen to hold.
# The embedded cluster has no such nodes.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: shut-in
  labels: {aos-operator.dev/campaign: first}
spec:
  suite: {builtin: starter}
  agent: {kind: reference}
  machine: {cpu: "2", memory: 4Gi}
  workloads:
    - name: rush
      arrivals: {process: Normal, mean: 5s}
      timeLimit: 5m
  pod:
    nodeSelector: {pool: evals}
    tolerations: [{key: evals, operator: Exists, effect: NoSchedule}]
  network:
    mode: ModelOnly
