# The desktop suite's six tasks, each alone and then as a stream under two policies. The first run builds their image.
# The agent is the tasks' reference solution, which clicks and types. A real agent gets the same tools over MCP.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: desktop
spec:
  suite:
    builtin: desktop
  agent:
    kind: reference
  machine:
    sharing: Pod   # a screen for each task, and one CPU for them all; Quota works too
    cpu: 1
    memory: 2Gi
  workloads:
    - name: rush
      arrivals: {process: Burst}
      timeLimit: 5m
  policies:
    - {kind: Sequential}
    - {kind: Unbounded}
