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
        description: One attempt at one workload under one policy, or at one task alone. The operator writes it.
        type: object
        required:
        - spec
        properties:
          spec:
            description: Which of its run's trials this is.
            required:
            - run
            - setting
            - attempt
            type: object
            properties:
              run:
                description: The BenchmarkRun.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              setting:
                description: One task alone, or one workload under one policy.
                enum:
                - isolated
                - stream
                type: string
              attempt:
                description: Counted from 1.
                type: integer
              workload:
                description: The stream's workload.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              policy:
                description: The stream's policy.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              task:
                description: The isolated task.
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
            description: The state of the trial's present try.
            type: object
            properties:
              phase:
                description: Pending until the clock starts. Failed means that infrastructure spoiled every try.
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
                description: What the trial waits for, or how it ended.
                type: string
              conditions:
                description: Complete, Failed and Waiting.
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
                      description: Complete, Failed or Waiting, and on a run also PodsAccepted or NetworkEnforced.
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
              retry:
                description: How many tries came before this one.
                type: integer
                default: 0
              clockOrigin:
                description: When the trial's clock read 0.
                format: date-time
                type: string
              node:
                description: The node of its first sandbox. Absent if the trial was taken from an earlier run.
                type: string
              networkPolicy:
                description: Whether all of its pods so far were held to their NetworkPolicy.
                enum:
                - Enforced
                - Unknown
                - NotEnforced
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
                  providerToolCalls:
                    description: Calls of tools that the provider runs, such as web search.
                    type: integer
                  costUsd:
                    description: By model.prices, and the judge's by its own.
                    type: number
                  estimatedUsd:
                    description: What budgets were charged besides, for usage that was missing and was guessed from sizes.
                    type: number
                  queuedSeconds:
                    description: The time that requests waited behind model.maxConcurrentRequests and the gateway's limits,
                      added up.
                    type: number
                  lostSeconds:
                    description: Time lost to 429s and outages, in each trial's latest try.
                    type: number
              tasks:
                description: The trial's tasks by phase.
                type: object
                properties:
                  total:
                    description: All that are known so far.
                    type: integer
                    default: 0
                  queued:
                    description: Released and not started.
                    type: integer
                    default: 0
                  running:
                    description: Started and not ended.
                    type: integer
                    default: 0
                  finished:
                    description: With a result.
                    type: integer
                    default: 0
                default:
                  total: 0
                  queued: 0
                  running: 0
                  finished: 0
              entriesShown:
                description: How many entries of the journal its TaskArrivals show. A restarted operator goes on from there.
                type: integer
                default: 0
              score:
                description: The mean reward in points, once the trial has succeeded. Unlike in the run's results, every task
                  counts, and one with no reward counts as 0.
                type: number
            default: {}
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, because it is used as a label
