# What the tasks of run.yaml do, for `aosctl simulate`.
format: 1
tasks:
  - {id: "long-*", phases: [{time: 30s, memory: 2Mi}]}
  - {id: "short-*", phases: [{time: 6s, memory: 2Mi}]}
