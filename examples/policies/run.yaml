# Policies of your own against a built-in one, on tasks that only sleep. It needs no model:
#   aosctl simulate run.yaml --profiles profiles.yaml --policy shortest.py --param slots=1,2,3
#   aosctl run run.yaml --policy shortest.py --param slots=1
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: policies
spec:
  suite:
    tasks:
      - {id: long-1, tags: ["minutes:0.5"], instruction: Wait., solution: sleep 30; touch long-1, test: test -e long-1}
      - {id: long-2, tags: ["minutes:0.5"], instruction: Wait., solution: sleep 30; touch long-2, test: test -e long-2}
      - {id: short-1, tags: ["minutes:0.1"], instruction: Wait., solution: sleep 6; touch short-1, test: test -e short-1}
      - {id: short-2, tags: ["minutes:0.1"], instruction: Wait., solution: sleep 6; touch short-2, test: test -e short-2}
      - {id: short-3, tags: ["minutes:0.1"], instruction: Wait., solution: sleep 6; touch short-3, test: test -e short-3}
  agent: {kind: reference}
  machine: {sharing: Container, cpu: 200m, memory: 256Mi}
  workloads:
    - {name: rush, arrivals: {process: Burst}, timeLimit: 25s}
  policies:
    - {kind: Fixed, slots: 2}
    - kind: Custom
      name: newest
      source: |
        def pick(view):
            return None if view.running else view.waiting[-1].id
  parallelism: 4
