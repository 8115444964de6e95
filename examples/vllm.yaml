# mini-swe-agent on a model that vLLM serves in the same namespace, with tool calling turned on. First:
#   aosctl agent build mini-swe-agent
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: vllm
spec:
  suite: {builtin: starter}
  agent:
    kind: mini-swe-agent
    image: aos-operator/agent-mini-swe-agent:2.4.6
  model:
    name: Qwen/Qwen3-Coder-30B-A3B-Instruct   # as given to `vllm serve`
    api: OpenAI
    url: http://vllm:8000/v1
    maxConcurrentRequests: 24
  budget:
    perTask: {turns: 100}
  machine: {sharing: Container, cpu: "4", memory: 8Gi}
  workloads:
    - name: stream
      timeLimit: 60m
  policies:
    - {kind: Sequential}
    - {kind: Fixed, slots: 2}
    - {kind: Unbounded}
  attempts: 3
  parallelism: 2
