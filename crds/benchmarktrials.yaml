# Generated from operator/aos_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarktrials.aos-operator.dev
spec:
  group: aos-operator.dev
  scope: Namespaced
  names:
    kind: BenchmarkTrial
    singular: benchmarktrial
    plural: benchmarktrials
    shortNames:
    - btrial
    categories:
    - aos
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Setting
      type: string
      jsonPath: .spec.setting
    - name: Policy
      type: string
      jsonPath: .spec.policy
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Queued
      type: integer
      jsonPath: .status.tasks.queued
    - name: Running
      type: integer
      jsonPath: .status.tasks.running
    - name: Score
      type: number
      jsonPath: .status.score
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Retry
      type: integer
      jsonPath: .status.retry
      priority: 1
    - name: Node
      type: string
      jsonPath: .status.node
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A BenchmarkTrial is one attempt at one workload under one policy, or at one task alone. Only the operator
          writes it.
        type: object
        required:
        - spec
        properties:
          spec:
            description: Identifies the trial within its run.
            required:
            - run
            - setting
            - attempt
            type: object
            properties:
              run:
                description: The name of the BenchmarkRun.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              setting:
                description: Whether the trial runs one task alone, or one workload as a stream under one policy.
                enum:
                - isolated
                - stream
                type: string
              attempt:
                description: The number of the attempt, counted from 1.
                type: integer
              workload:
                description: The name of the workload, for a stream.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              policy:
                description: The name of the policy, for a stream.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              task:
                description: The id of the task, for an isolated trial.
                maxLength: 200
                minLength: 1
                pattern: ^[^\x00-\x1f\x7f]*$
                type: string
            x-kubernetes-validations:
            - rule: self.run == oldSelf.run
              message: 'run cannot be changed: use a new name, or delete this object first'
              fieldPath: .run
            - rule: self.setting == oldSelf.setting
              message: 'setting cannot be changed: use a new name, or delete this object first'
              fieldPath: .setting
            - rule: self.attempt == oldSelf.attempt
              message: 'attempt cannot be changed: use a new name, or delete this object first'
              fieldPath: .attempt
            - rule: has(self.workload) == has(oldSelf.workload) && (!has(self.workload) || self.workload == oldSelf.workload)
              message: 'workload cannot be changed: use a new name, or delete this object first'
              fieldPath: .workload
            - rule: has(self.policy) == has(oldSelf.policy) && (!has(self.policy) || self.policy == oldSelf.policy)
              message: 'policy cannot be changed: use a new name, or delete this object first'
              fieldPath: .policy
            - rule: has(self.task) == has(oldSelf.task) && (!has(self.task) || self.task == oldSelf.task)
              message: 'task cannot be changed: use a new name, or delete this object first'
              fieldPath: .task
          status:
            description: The state of the trial's current try.
            type: object
            properties:
              phase:
                description: The state of the trial. It is `Pending` until the trial's clock starts. `Failed` means that an
                  infrastructure fault made every try invalid.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                type: string
                default: Pending
              message:
                description: What the trial is waiting for, or how it ended.
                type: string
              conditions:
                description: The trial's conditions, which are Complete, Failed and Waiting.
                items:
                  description: One aspect of the resource's state, in the standard Kubernetes form.
                  required:
                  - type
                  - status
                  - reason
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: 'The aspect that is described: Complete, Failed or Waiting. A run also has PodsAccepted
                        and NetworkEnforced.'
                      type: string
                    status:
                      description: Whether the condition is true.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The reason for the status, as one CamelCase word for programs to read.
                      type: string
                    message:
                      description: The reason for the status, as a message for people to read.
                      type: string
                      default: ''
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      type: integer
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              retry:
                description: How many tries came before the current one.
                type: integer
                default: 0
              clockOrigin:
                description: The time at which the trial's clock started.
                format: date-time
                type: string
              node:
                description: The node of the trial's first sandbox. It is absent if the trial was reused from an earlier run.
                type: string
              networkPolicy:
                description: Whether the NetworkPolicy was enforced on all of the trial's pods so far.
                enum:
                - Enforced
                - Unknown
                - NotEnforced
                type: string
              agentVersion:
                description: The version that the agent's program reported.
                type: string
              model:
                description: The use of the model through the gateway, including in invalid tries. A total is absent if nothing
                  was counted towards it.
                required:
                - turns
                - turnsWithoutUsage
                - lostSeconds
                type: object
                properties:
                  turns:
                    description: The number of requests that the model answered.
                    type: integer
                  turnsWithoutUsage:
                    description: The number of turns for which the endpoint reported no token counts. The totals do not include
                      them.
                    type: integer
                  inputTokens:
                    description: The number of input tokens, including cached tokens.
                    type: integer
                  cachedTokens:
                    description: The number of input tokens that were read from the cache.
                    type: integer
                  outputTokens:
                    description: The number of output tokens, including reasoning tokens.
                    type: integer
                  providerToolCalls:
                    description: The number of calls to tools that the provider runs, such as web search.
                    type: integer
                  costUsd:
                    description: The cost in US dollars, calculated from `model.prices` and, for the judge, from the judge's
                      own prices.
                    type: number
                  estimatedUsd:
                    description: An additional amount that was charged to budgets for usage that the endpoint did not report.
                      It is estimated from the sizes of requests and responses.
                    type: number
                  queuedSeconds:
                    description: The total time that requests waited because of `model.maxConcurrentRequests` and the gateway's
                      own limits.
                    type: number
                  lostSeconds:
                    description: The time lost to rate limits (HTTP 429) and outages, counting only each trial's latest try.
                    type: number
              tasks:
                description: The number of the trial's tasks in each phase.
                type: object
                properties:
                  total:
                    description: The number of tasks that are known so far.
                    type: integer
                    default: 0
                  queued:
                    description: The number of tasks that have been released and have not started.
                    type: integer
                    default: 0
                  running:
                    description: The number of tasks that have started and have not ended.
                    type: integer
                    default: 0
                  finished:
                    description: The number of tasks that have a result.
                    type: integer
                    default: 0
                default:
                  total: 0
                  queued: 0
                  running: 0
                  finished: 0
              entriesShown:
                description: How many of the journal's entries the trial's TaskArrivals reflect. After a restart, the operator
                  continues from there.
                type: integer
                default: 0
              score:
                description: The mean reward in points from 0 to 100, once the trial has succeeded. Unlike in the run's results,
                  every task counts, and a task without a reward counts as 0. In a replay it is the mean over turns.
                type: number
            default: {}
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, because it is used as a label
