# A free dry run: a real agent, the gateway, the graders and your cluster, with a scripted model and no key.
# The model runs each task's reference solution through the agent's shell tool, so every task should score 1.
# To measure a model, replace `scripted` with its name, url and keySecretRef.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: dry-run
spec:
  suite: {builtin: starter}
  agent: {kind: pi}
  model:
    # `scripted: {}` is enough. These settings also try the agent's retries, and the budget.
    scripted:
      timeToFirstToken: 300ms
      timePerOutputToken: 10ms
      cachedPercent: 80
      faults: {rateLimit: 5}
    prices: {input: 3, cachedInput: 0.3, output: 15}
    # The tasks are so short that one retry would exceed the usual 10%.
    maxLostPercent: 100
  budget:
    perTask: {usd: 1}
  machine: {sharing: Container, cpu: 900m, memory: 1536Mi}
  workloads:
    - name: two
      tasks: [log-report, version-ranges]
      arrivals: {process: Burst}
      timeLimit: 10m
  policies:
    - {kind: Sequential}
