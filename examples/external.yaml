# A stream whose arrivals you create yourself, before or during the run, in any order.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: external
spec:
  suite: {builtin: starter}
  agent: {kind: reference}
  machine: {sharing: Container, cpu: 500m, memory: 512Mi}
  workloads:
    - name: live
      arrivals: {process: External}
      timeLimit: 10m
---
apiVersion: aos-operator.dev/v1alpha1
kind: TaskArrival
metadata:
  name: external-first
spec: {run: external, task: log-report}
---
apiVersion: aos-operator.dev/v1alpha1
kind: TaskArrival
metadata:
  name: external-last
spec: {run: external, task: strict-build, after: 5s, last: true}
