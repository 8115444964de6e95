# Generated from operator/aos_operator/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: taskarrivals.aos-operator.dev
spec:
  group: aos-operator.dev
  scope: Namespaced
  names:
    kind: TaskArrival
    singular: taskarrival
    plural: taskarrivals
    shortNames:
    - arrival
    categories:
    - aos
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Task
      type: string
      jsonPath: .spec.task
    - name: Policy
      type: string
      jsonPath: .metadata.labels.aos-operator\.dev/policy
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Outcome
      type: string
      jsonPath: .status.outcome
    - name: Reward
      type: number
      jsonPath: .status.reward
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Released
      type: number
      jsonPath: .status.releasedSeconds
      priority: 1
    - name: Started
      type: number
      jsonPath: .status.startedSeconds
      priority: 1
    - name: Finished
      type: number
      jsonPath: .status.finishedSeconds
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A TaskArrival is one task in one trial. The operator creates it, unless the workload's arrival process
          is External.
        type: object
        required:
        - spec
        properties:
          spec:
            description: Which task arrives, and when. These fields cannot be changed.
            required:
            - run
            - task
            type: object
            properties:
              run:
                description: The name of the BenchmarkRun, in the same namespace. The run does not have to exist yet.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              task:
                description: The id of the task. A task can arrive only once in a stream.
                maxLength: 200
                minLength: 1
                pattern: ^[^\x00-\x1f\x7f]*$
                type: string
              after:
                description: When the task is released, measured from the start of the trial's clock. If that time has passed,
                  the task is released at once.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                default: 0s
              last:
                description: If true, an External stream ends once this task and all earlier ones have ended.
                type: boolean
                default: false
            x-kubernetes-validations:
            - rule: self.run == oldSelf.run
              message: 'run cannot be changed: use a new name, or delete this object first'
              fieldPath: .run
            - rule: self.task == oldSelf.task
              message: 'task cannot be changed: use a new name, or delete this object first'
              fieldPath: .task
            - rule: self.after == oldSelf.after
              message: 'after cannot be changed: use a new name, or delete this object first'
              fieldPath: .after
            - rule: self.last == oldSelf.last
              message: 'last cannot be changed: use a new name, or delete this object first'
              fieldPath: .last
          status:
            description: What happened to the task. Times are in seconds on the trial's clock.
            type: object
            properties:
              phase:
                description: The state of the task. It is `Pending` until it is released, `Queued` until the agent starts,
                  and `Grading` after the agent has ended.
                enum:
                - Pending
                - Queued
                - Running
                - Grading
                - Finished
                type: string
                default: Pending
              outcome:
                description: How the agent's work on the task ended.
                enum:
                - Completed
                - GaveUp
                - TimedOut
                - NeverStarted
                - OutOfMemory
                - OutOfDisk
                - SandboxBroken
                - BudgetExhausted
                - ModelError
                - InfrastructureError
                - Cancelled
                type: string
              grade:
                description: Whether the task's grader ran and gave a reward.
                enum:
                - Graded
                - GraderError
                - NotGraded
                type: string
              reward:
                description: The task's reward, from 0 to 1. It is absent after a GraderError, a ModelError, an InfrastructureError
                  or a cancellation, and for a recorded conversation that has no turn to score.
                type: number
              passed:
                description: Whether the reward is 1. It is absent in a replay.
                type: boolean
              message:
                description: Why the task is waiting, or why it got its reward.
                type: string
              releasedSeconds:
                description: When the task joined the queue.
                type: number
              admittedSeconds:
                description: When the policy admitted the task. The time from then until `startedSeconds` is start-up.
                type: number
              startedSeconds:
                description: When the agent started.
                type: number
              finishedSeconds:
                description: When the agent ended or was stopped, which is before grading. It is absent if the agent never
                  started.
                type: number
            default: {}
