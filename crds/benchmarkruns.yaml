# Generated from operator/aos_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarkruns.aos-operator.dev
spec:
  group: aos-operator.dev
  scope: Namespaced
  names:
    kind: BenchmarkRun
    singular: benchmarkrun
    plural: benchmarkruns
    shortNames:
    - brun
    categories:
    - aos
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Trials
      type: string
      jsonPath: .status.columns.trials
    - name: Policy
      type: string
      jsonPath: .status.columns.policy
    - name: Isolated
      type: string
      jsonPath: .status.columns.isolated
    - name: Stream
      type: string
      jsonPath: .status.columns.stream
    - name: Delta
      type: string
      jsonPath: .status.columns.delta
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Agent
      type: string
      jsonPath: .spec.agent.kind
      priority: 1
    - name: Cost
      type: number
      jsonPath: .status.model.costUsd
      priority: 1
    - name: Sharing
      type: string
      jsonPath: .status.machine.sharing
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Measures one agent on a suite of tasks, each task alone and as streams on a shared machine.
        type: object
        required:
        - spec
        properties:
          spec:
            description: What to measure. Only parallelism and budget can be changed once the run exists.
            required:
            - suite
            - agent
            type: object
            x-kubernetes-validations:
            - message: 'nothing to run: give a policy, or set isolated.enabled to true'
              rule: size(self.policies) > 0 || self.isolated.enabled
            - message: process External needs exactly one workload, one policy and one attempt
              rule: '!has(self.workloads) || self.workloads.all(w, w.arrivals.process != ''External'') || (size(self.workloads)
                == 1 && size(self.policies) == 1 && self.attempts == 1)'
            - message: budget needs a model
              rule: '!has(self.budget) || has(self.model)'
            - message: a budget in usd needs model.prices
              rule: '!has(self.budget) || !has(self.model) || has(self.model.prices) || !has(self.budget.usd) && !(has(self.budget.perTrial)
                && has(self.budget.perTrial.usd))'
            - rule: self.suite == oldSelf.suite
              message: 'suite cannot be changed: use a new name, or delete this object first'
              fieldPath: .suite
            - rule: self.agent == oldSelf.agent
              message: 'agent cannot be changed: use a new name, or delete this object first'
              fieldPath: .agent
            - rule: has(self.model) == has(oldSelf.model) && (!has(self.model) || self.model == oldSelf.model)
              message: 'model cannot be changed: use a new name, or delete this object first'
              fieldPath: .model
            - rule: self.machine == oldSelf.machine
              message: 'machine cannot be changed: use a new name, or delete this object first'
              fieldPath: .machine
            - rule: has(self.workloads) == has(oldSelf.workloads) && (!has(self.workloads) || self.workloads == oldSelf.workloads)
              message: 'workloads cannot be changed: use a new name, or delete this object first'
              fieldPath: .workloads
            - rule: self.policies == oldSelf.policies
              message: 'policies cannot be changed: use a new name, or delete this object first'
              fieldPath: .policies
            - rule: self.isolated == oldSelf.isolated
              message: 'isolated cannot be changed: use a new name, or delete this object first'
              fieldPath: .isolated
            - rule: self.attempts == oldSelf.attempts
              message: 'attempts cannot be changed: use a new name, or delete this object first'
              fieldPath: .attempts
            - rule: self.retries == oldSelf.retries
              message: 'retries cannot be changed: use a new name, or delete this object first'
              fieldPath: .retries
            - rule: self.seed == oldSelf.seed
              message: 'seed cannot be changed: use a new name, or delete this object first'
              fieldPath: .seed
            properties:
              suite:
                description: The tasks. Give exactly one source.
                type: object
                x-kubernetes-validations:
                - message: give exactly one of builtin and tasks
                  rule: has(self.builtin) != has(self.tasks)
                properties:
                  builtin:
                    description: A suite that ships with the operator.
                    enum:
                    - starter
                    type: string
                  tasks:
                    description: Tasks written out here.
                    items:
                      description: A task written out in the run.
                      required:
                      - id
                      - instruction
                      - test
                      type: object
                      properties:
                        id:
                          description: Any text without control characters, unique in the suite.
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        instruction:
                          description: What the agent is asked to do.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        test:
                          description: Shell text that grades the work, run after the agent has stopped. The reward is what
                            it writes to /logs/verifier/reward.txt or reward.json, else 1 if it exits 0 and 0 if not.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        solution:
                          description: Shell text that solves the task. Only the reference agent gets it.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        image:
                          description: 'Any image with /bin/sh. Default: aos-operator/sandbox:local.'
                          maxLength: 512
                          minLength: 1
                          pattern: ^\S*$
                          type: string
                        workdir:
                          description: 'The absolute path at which the agent and the test start. Default: the image''s own.'
                          maxLength: 1024
                          pattern: ^/[^\x00]*$
                          type: string
                        files:
                          description: Input files by absolute path, written when the task starts.
                          maxProperties: 256
                          type: object
                          additionalProperties:
                            maxLength: 262144
                            type: string
                        resources:
                          description: What the task reserves of a Quota machine, and its limit there.
                          type: object
                          properties:
                            cpu:
                              description: 'Default: 1, or the machine''s CPU if that is less.'
                              maxLength: 28
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be a CPU quantity such as 500m or 2, from 10m to 4096
                                rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?m?$') && [quantity(string(self))].all(q,
                                  q.compareTo(quantity('10m')) >= 0 && q.compareTo(quantity('4096')) <= 0)
                            memory:
                              description: 'Default: 1Gi, or the machine''s memory if that is less.'
                              maxLength: 28
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                                rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                                  q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                          default: {}
                        timeout:
                          description: 'How long the agent may work on this task. Default: until the trial''s time limit.'
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                              && duration(self) > duration('0s')
                        testTimeout:
                          description: How long the test may take before the grade is GraderError.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                              && duration(self) > duration('0s')
                          default: 10m
                    maxItems: 1000
                    minItems: 1
                    type: array
              agent:
                description: The agent under test.
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: 'command is required with kind: command, and allowed with no other kind'
                  rule: has(self.command) == (self.kind == 'command')
                - message: 'pause applies only to kind: reference'
                  rule: '!has(self.pause) || self.kind == ''reference'''
                properties:
                  kind:
                    description: reference runs each task's own solution, noop does nothing, and command runs yours. The others
                      are those agents, unmodified, and need a model.
                    enum:
                    - reference
                    - noop
                    - command
                    - claude-code
                    - codex
                    - mini-swe-agent
                    - kimi-code
                    type: string
                  command:
                    description: Shell text, run once per task, or once per stream under policy Agent, with the AOS_* variables
                      set.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  image:
                    description: A bundle that holds the agent, as `aosctl agent build` makes. It is mounted read-only at
                      /opt/agent.
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  version:
                    description: 'The version that the agent''s program must report. Default: any.'
                    maxLength: 64
                    pattern: ^[0-9][-0-9A-Za-z.]*$
                    type: string
                  setup:
                    description: Shell text, run once in each sandbox before the clock starts. It has no access to the model.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  env:
                    description: More variables for the agent. Graders do not get them.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: names must be letters, digits and '_', and not begin with a digit or AOS_
                      rule: self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$') && !name.startsWith('AOS_'))
                    additionalProperties:
                      maxLength: 32768
                      pattern: ^[^\x00]*$
                      type: string
                  pause:
                    description: A wait before each solution, standing in for a model's thinking time. It is drawn from the
                      run's seed, and is the same for a task and attempt in every trial.
                    required:
                    - mean
                    type: object
                    properties:
                      mean:
                        description: The mean of a normal distribution, floored at 0.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                      stddev:
                        description: Its standard deviation.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        default: 0s
              model:
                description: The model. The agent reaches it only through the proctor's gateway, which measures every turn.
                required:
                - name
                - url
                type: object
                x-kubernetes-validations:
                - message: keyHeader needs keySecretRef
                  rule: '!has(self.keyHeader) || has(self.keySecretRef)'
                properties:
                  name:
                    description: The model's name at the endpoint. A request for any other is refused.
                    maxLength: 256
                    pattern: ^[^\x00-\x1f\x7f]+$
                    type: string
                  api:
                    description: OpenAI for Chat Completions and Responses, Anthropic for Messages.
                    enum:
                    - OpenAI
                    - Anthropic
                    type: string
                    default: OpenAI
                  url:
                    description: The base URL, as that API's own client takes it.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: must be a base URL such as http://vllm:8000/v1, with no password and no query
                      rule: self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')
                  keySecretRef:
                    description: The API key, in a Secret in the run's namespace. Only the proctor's container gets it.
                    required:
                    - name
                    - key
                    type: object
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within it.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                  keyHeader:
                    description: 'The header that carries the key. Default: Authorization for OpenAI, x-api-key for Anthropic.'
                    enum:
                    - Authorization
                    - x-api-key
                    - api-key
                    type: string
                  prices:
                    description: US dollars per million tokens. Without them no cost is recorded.
                    required:
                    - input
                    - output
                    type: object
                    properties:
                      input:
                        description: For input that was neither read from the cache nor written to it.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      output:
                        description: For output, reasoning included.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      cachedInput:
                        description: 'For input read from the cache. Default: input.'
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      cacheWrite:
                        description: 'For input written to the cache. Default: input.'
                        maximum: 1000000000
                        minimum: 0
                        type: number
                  maxConcurrentRequests:
                    description: Requests in flight over the whole run, divided equally among the trials that run at once.
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxLostPercent:
                    description: The share of a trial's time that may be lost to 429s and outages before it is a ModelError.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 10
              budget:
                description: What may be spent on the model. It can be changed while the run goes on.
                type: object
                properties:
                  usd:
                    description: The run's cost at which it is suspended. Raise it to resume. Trials that it interrupts start
                      again.
                    maximum: 1000000000
                    minimum: 0
                    type: number
                  perTrial:
                    description: Once a trial has used any of these up, its next request ends it as BudgetExhausted.
                    type: object
                    properties:
                      usd:
                        description: Cost by model.prices.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      tokens:
                        description: Input and output tokens, cached ones included.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                      turns:
                        description: Requests that the model answered.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
              machine:
                description: The CPU and memory that a workload's tasks share.
                type: object
                properties:
                  cpu:
                    description: The machine's cores.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a CPU quantity such as 500m or 2, from 10m to 4096
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?m?$') && [quantity(string(self))].all(q, q.compareTo(quantity('10m'))
                        >= 0 && q.compareTo(quantity('4096')) <= 0)
                    default: '4'
                  memory:
                    description: The machine's memory.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                    default: 8Gi
                  storage:
                    description: 'What one sandbox may write to disk before its tasks end as OutOfDisk. Default: 20Gi, which
                      unlike a given size is not reserved on the node.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: 'Quota gives each task a pod of its own under one ResourceQuota, so tasks reserve the machine.
                      Container runs them all in one pod, where they share files and contend for cores. Default: Quota.'
                    enum:
                    - Quota
                    - Container
                    type: string
                  image:
                    description: 'The image of a Container machine. Default: the one image that the workload''s tasks name.'
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  memoryOverrun:
                    description: 'Forfeit stops the trial at the first sample over the machine''s memory, and grades what
                      had finished. Kill leaves it to the kernel. Default: Forfeit for Container; Quota always uses Kill.'
                    enum:
                    - Forfeit
                    - Kill
                    type: string
                default:
                  cpu: '4'
                  memory: 8Gi
              workloads:
                description: 'The streams to run. Default: one, named default, with every task and Normal arrivals.'
                items:
                  description: Tasks, the time at which each is released, and a time limit.
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: Unique in the run.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    tier:
                      description: 'Results are grouped by tier. Default: the workload''s name.'
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    tasks:
                      description: 'Task ids in order of release, each at most once. Default: those of the schedule, else
                        all.'
                      items:
                        maxLength: 200
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      maxItems: 5000
                      minItems: 1
                      type: array
                    arrivals:
                      description: When the tasks are released. Drawn times depend on the seed, the workload's name and the
                        attempt, so every policy gets the same ones.
                      type: object
                      x-kubernetes-validations:
                      - message: mean applies only to process Normal or Poisson
                        rule: '!has(self.mean) || self.process in [''Normal'', ''Poisson'']'
                      - message: stddev applies only to process Normal
                        rule: '!has(self.stddev) || self.process == ''Normal'''
                      - message: schedule is required with process Schedule, and allowed with no other process
                        rule: has(self.schedule) == (self.process == 'Schedule')
                      properties:
                        process:
                          description: Normal and Poisson release the first task at once and the rest in order, after drawn
                            gaps. Burst releases all at once. Schedule takes the times from schedule. With External you create
                            the TaskArrivals.
                          enum:
                          - Normal
                          - Poisson
                          - Burst
                          - Schedule
                          - External
                          type: string
                          default: Normal
                        mean:
                          description: 'The mean gap, for Normal and Poisson. Default: 60s.'
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        stddev:
                          description: 'The gap''s standard deviation, for Normal. Gaps are floored at 0. Default: half the
                            mean.'
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        schedule:
                          description: The tasks and their times, for Schedule.
                          items:
                            description: One release.
                            required:
                            - task
                            - after
                            type: object
                            properties:
                              task:
                                description: The task's id.
                                maxLength: 200
                                minLength: 1
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              after:
                                description: When it is released, from the start of the trial's clock.
                                maxLength: 24
                                pattern: ^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$
                                type: string
                          maxItems: 5000
                          minItems: 1
                          type: array
                      default:
                        process: Normal
                    timeLimit:
                      description: At this time on the trial's clock every process is stopped, and what was done is graded.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                        rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                          && duration(self) > duration('0s')
                      default: 150m
                maxItems: 64
                minItems: 1
                type: array
              policies:
                description: Each workload runs under each of these. An empty list means isolated trials only.
                items:
                  description: What decides when a waiting task starts.
                  required:
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: 'slots applies only to kind: Fixed'
                    rule: '!has(self.slots) || self.kind == ''Fixed'''
                  - message: 'prompt and tools apply only to kind: Agent'
                    rule: '!has(self.prompt) && !has(self.tools) || self.kind == ''Agent'''
                  properties:
                    kind:
                      description: Sequential runs one task at a time, Fixed up to slots, and Unbounded each as it is released.
                        All take the oldest first, and on a Quota machine wait until it fits. With Agent, one agent claims
                        its tasks over MCP.
                      enum:
                      - Sequential
                      - Fixed
                      - Unbounded
                      - Agent
                      type: string
                    slots:
                      description: 'Tasks at once, for Fixed. Default: 2.'
                      maximum: 1000
                      minimum: 1
                      type: integer
                    name:
                      description: 'Unique in the run. Default: sequential, fixed-2, unbounded and so on.'
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    prompt:
                      description: 'For Agent: text added to the prompt, which by itself suggests no strategy.'
                      maxLength: 32768
                      minLength: 1
                      type: string
                    tools:
                      description: 'For Agent: tools beyond AOS-Bench''s five. Each makes the result less like the paper''s.'
                      items:
                        description: What the dispatcher can offer beyond AOS-Bench's five tools.
                        enum:
                        - todo_peek
                        - todo_claim
                        - todo_return
                        - machine_status
                        type: string
                      maxItems: 4
                      type: array
                maxItems: 16
                type: array
                default:
                - kind: Fixed
                  slots: 2
              isolated:
                description: 'The reference against which streams are compared: each task alone, once per attempt.'
                type: object
                properties:
                  enabled:
                    description: Without it there is a stream score but no delta.
                    type: boolean
                    default: true
                  timeLimit:
                    description: The time limit of each isolated trial.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                      rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        && duration(self) > duration('0s')
                    default: 90m
                default:
                  enabled: true
                  timeLimit: 90m
              attempts:
                description: How many times each trial is run.
                maximum: 100
                minimum: 1
                type: integer
                default: 1
              parallelism:
                description: Trials at once. It can be changed while the run goes on.
                maximum: 1000
                minimum: 1
                type: integer
                default: 1
              retries:
                description: How often a trial is started again after a fault of the infrastructure. An agent's own failure
                  is never retried.
                maximum: 10
                minimum: 0
                type: integer
                default: 2
              seed:
                description: Fixes the release times, the reference agent's pauses and the order of trials.
                maximum: 9007199254740991
                minimum: 0
                type: integer
                default: 0
          status:
            description: Progress and results, written by the operator.
            type: object
            properties:
              phase:
                description: Succeeded means that the measurement is complete, whatever the agent scored. Suspended means
                  that budget.usd is spent.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
                default: Pending
              message:
                description: What the run waits for, or how it ended.
                type: string
              conditions:
                description: Complete and Failed, as on a Job, and Waiting while the cluster holds a trial up.
                items:
                  description: One aspect of the resource's state.
                  required:
                  - type
                  - status
                  - reason
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: Complete, Failed or Waiting.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                      default: ''
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              startTime:
                description: When the operator took the run up.
                format: date-time
                type: string
              completionTime:
                description: When it succeeded or failed.
                format: date-time
                type: string
              suiteDigest:
                description: The digest of the suite's content.
                type: string
              machine:
                description: The machine, with its defaults resolved.
                type: object
                properties:
                  cpu:
                    description: The machine's cores.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a CPU quantity such as 500m or 2, from 10m to 4096
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?m?$') && [quantity(string(self))].all(q, q.compareTo(quantity('10m'))
                        >= 0 && q.compareTo(quantity('4096')) <= 0)
                    default: '4'
                  memory:
                    description: The machine's memory.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                    default: 8Gi
                  storage:
                    description: 'What one sandbox may write to disk before its tasks end as OutOfDisk. Default: 20Gi, which
                      unlike a given size is not reserved on the node.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: 'Quota gives each task a pod of its own under one ResourceQuota, so tasks reserve the machine.
                      Container runs them all in one pod, where they share files and contend for cores. Default: Quota.'
                    enum:
                    - Quota
                    - Container
                    type: string
                  image:
                    description: 'The image of a Container machine. Default: the one image that the workload''s tasks name.'
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  memoryOverrun:
                    description: 'Forfeit stops the trial at the first sample over the machine''s memory, and grades what
                      had finished. Kill leaves it to the kernel. Default: Forfeit for Container; Quota always uses Kill.'
                    enum:
                    - Forfeit
                    - Kill
                    type: string
              agentVersion:
                description: The version that the agent's program reported.
                type: string
              model:
                description: What went through the gateway, in void tries too. A sum that nothing went into is absent.
                required:
                - turns
                - turnsWithoutUsage
                - lostSeconds
                type: object
                properties:
                  turns:
                    description: Requests that the model answered.
                    type: integer
                  turnsWithoutUsage:
                    description: Those for which the endpoint gave no token counts. The sums leave them out.
                    type: integer
                  inputTokens:
                    description: Cached ones included.
                    type: integer
                  cachedTokens:
                    description: Input that was read from the cache.
                    type: integer
                  outputTokens:
                    description: Reasoning included.
                    type: integer
                  costUsd:
                    description: By model.prices.
                    type: number
                  estimatedUsd:
                    description: What budgets were charged besides, for usage that was missing and was guessed from sizes.
                    type: number
                  queuedSeconds:
                    description: The time that requests waited behind model.maxConcurrentRequests, added up.
                    type: number
                  lostSeconds:
                    description: Time lost to 429s and outages, in each trial's latest try.
                    type: number
              progress:
                description: How far the run has come.
                required:
                - trials
                - trialsRunning
                - trialsFinished
                - trialsLost
                - tasks
                - tasksFinished
                type: object
                properties:
                  trials:
                    description: Trials in the run. With External arrivals it grows once the stream has ended.
                    type: integer
                  trialsRunning:
                    description: Trials that have started and not finished.
                    type: integer
                  trialsFinished:
                    description: Trials that have finished, the lost ones included.
                    type: integer
                  trialsLost:
                    description: Trials that gave no result, because infrastructure failed on every try.
                    type: integer
                  tasks:
                    description: Task arrivals over all trials.
                    type: integer
                  tasksFinished:
                    description: Those that have their result.
                    type: integer
              results:
                description: A row per tier and policy. Until the run ends they cover only the trials that have finished.
                items:
                  description: One tier under one policy. Scores and rates are in points from 0 to 100, averaged within each
                    workload and then equally across workloads. A figure that was not measured is absent.
                  required:
                  - tier
                  type: object
                  properties:
                    tier:
                      description: The tier of the workloads in this row.
                      type: string
                    policy:
                      description: The policy's name. Absent if the run is isolated only.
                      type: string
                    isolatedScore:
                      description: The mean reward of the same tasks, each run alone.
                      type: number
                    streamScore:
                      description: The mean reward in the stream.
                      type: number
                    delta:
                      description: streamScore minus isolatedScore.
                      type: number
                    isolatedPassRate:
                      description: The share of tasks with full reward, alone.
                      type: number
                    streamPassRate:
                      description: The share of tasks with full reward, in the stream.
                      type: number
                    neverStartedPercent:
                      description: The share of the stream's tasks on which the agent never began.
                      type: number
                    cpuWhileWaitingPercent:
                      description: Median CPU use over the machine's cores, in the seconds in which a task was waiting.
                      type: number
                    scored:
                      description: 'The denominator: tasks times attempts that count.'
                      type: integer
                      default: 0
                    leftOut:
                      description: Tasks times attempts left out of both settings, because infrastructure failed in either.
                      type: integer
                      default: 0
                    graderErrors:
                      description: Grades that count as 0 because the grader gave no reward.
                      type: integer
                      default: 0
                    promptDigest:
                      description: The digest of what the agent was told under this policy, besides its tasks.
                      type: string
                    tools:
                      description: The dispatcher's extra tools, if the policy had any.
                      items:
                        type: string
                      type: array
                type: array
              columns:
                description: The first rows of results as text, for kubectl get. Programs should read results.
                required:
                - trials
                - policy
                - isolated
                - stream
                - delta
                type: object
                properties:
                  trials:
                    description: Finished and all trials.
                    type: string
                  policy:
                    description: The rows shown, as policy or tier/policy.
                    type: string
                  isolated:
                    description: Their isolated scores.
                    type: string
                  stream:
                    description: Their stream scores.
                    type: string
                  delta:
                    description: Their deltas.
                    type: string
            default: {}
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, because it is used as a label
