# Claude Code on a hosted model, managing its own stream, beside a fixed queue of two. First:
#   aosctl agent build claude-code
#   kubectl create secret generic anthropic --from-file=key=PATH_TO_YOUR_KEY
# The embedded cluster needs egress for it: aosctl cluster up --internet
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: hosted-model
spec:
  suite: {builtin: starter}
  agent:
    kind: claude-code
    image: aos-operator/agent-claude-code:2.1.358
    version: 2.1.358
  model:
    name: claude-sonnet-4-5
    api: Anthropic
    url: https://api.anthropic.com
    keySecretRef: {name: anthropic, key: key}
    # Dollars per million tokens. Put in your own: the budget is only as true as these.
    prices: {input: 3, cachedInput: 0.3, cacheWrite: 3.75, output: 15}
    maxConcurrentRequests: 24   # one for each of 12 tasks, in two trials at once
  budget:
    usd: 50
    perTask: {usd: 1}
  machine: {sharing: Container, cpu: "4", memory: 8Gi}
  workloads:
    - name: stream
      timeLimit: 60m
  policies:
    - {kind: Agent}
    - kind: Agent
      name: advised
      prompt: Keep claiming tasks while the machine has idle cores and free memory, and work on them in parallel.
      tools: [machine_status]
    - {kind: Fixed, slots: 2}
  parallelism: 2
