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
            description: What to measure. Only parallelism, budget, suspend, cancel and ttlAfterFinished can change later.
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
            - message: isolated.from needs isolated.enabled
              rule: '!has(self.isolated.from) || self.isolated.enabled'
            - message: budget needs a model
              rule: '!has(self.budget) || has(self.model)'
            - message: a budget in usd needs model.prices
              rule: '!has(self.budget) || !has(self.model) || has(self.model.prices) || !has(self.budget.usd) && !(has(self.budget.perTrial)
                && has(self.budget.perTrial.usd)) && !(has(self.budget.perTask) && has(self.budget.perTask.usd))'
            - message: budget.perTask cannot be changed, since a task must have the same alone as in a stream
              rule: 'has(self.budget) && has(self.budget.perTask) ? has(oldSelf.budget) && has(oldSelf.budget.perTask) &&
                self.budget.perTask == oldSelf.budget.perTask : !(has(oldSelf.budget) && has(oldSelf.budget.perTask))'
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
            - rule: self.grading == oldSelf.grading
              message: 'grading cannot be changed: use a new name, or delete this object first'
              fieldPath: .grading
            - rule: self.scoring == oldSelf.scoring
              message: 'scoring cannot be changed: use a new name, or delete this object first'
              fieldPath: .scoring
            - rule: self.network == oldSelf.network
              message: 'network cannot be changed: use a new name, or delete this object first'
              fieldPath: .network
            - rule: has(self.pod) == has(oldSelf.pod) && (!has(self.pod) || self.pod == oldSelf.pod)
              message: 'pod cannot be changed: use a new name, or delete this object first'
              fieldPath: .pod
            - rule: has(self.keepSandbox) == has(oldSelf.keepSandbox) && (!has(self.keepSandbox) || self.keepSandbox == oldSelf.keepSandbox)
              message: 'keepSandbox cannot be changed: use a new name, or delete this object first'
              fieldPath: .keepSandbox
            - rule: self.attempts == oldSelf.attempts
              message: 'attempts cannot be changed: use a new name, or delete this object first'
              fieldPath: .attempts
            - rule: self.retries == oldSelf.retries
              message: 'retries cannot be changed: use a new name, or delete this object first'
              fieldPath: .retries
            - rule: self.seed == oldSelf.seed
              message: 'seed cannot be changed: use a new name, or delete this object first'
              fieldPath: .seed
            - rule: has(self.retryOf) == has(oldSelf.retryOf) && (!has(self.retryOf) || self.retryOf == oldSelf.retryOf)
              message: 'retryOf cannot be changed: use a new name, or delete this object first'
              fieldPath: .retryOf
            properties:
              suite:
                description: The tasks. Give exactly one of builtin, tasks, git and digest.
                type: object
                x-kubernetes-validations:
                - message: give exactly one of builtin, tasks, git and digest
                  rule: '[has(self.builtin), has(self.tasks), has(self.git), has(self.digest)].exists_one(it, it)'
                properties:
                  builtin:
                    description: A suite that ships with the operator. tiny is easy enough for a small open model.
                    enum:
                    - starter
                    - tiny
                    type: string
                  tasks:
                    description: Tasks written out here.
                    items:
                      description: A task written out in the run.
                      required:
                      - id
                      - instruction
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
                        checks:
                          description: 'In place of test: declarative checks, weighted for partial credit.'
                          items:
                            description: 'One check. Besides name, weight and gate, give exactly one field: its kind.'
                            required:
                            - name
                            type: object
                            properties:
                              name:
                                description: Shown with its result. Unique in the task.
                                maxLength: 200
                                minLength: 1
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              weight:
                                description: The reward is the mean of the checks' scores by these weights. Only a gate may
                                  have 0.
                                maximum: 1000000
                                minimum: 0
                                type: number
                                default: 1
                              gate:
                                description: Unless this check scores 1, the reward is 0.
                                type: boolean
                                default: false
                              exact:
                                description: A text file's content, but for its line ends and the white space around it. Give
                                  expected or reference.
                                required:
                                - path
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The text.
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: The name of a reference that holds the text.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  ignoreCase:
                                    description: Capitals and small letters count as the same.
                                    type: boolean
                                    default: false
                              hash:
                                description: A file, byte for byte.
                                required:
                                - path
                                - sha256
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  sha256:
                                    description: Its digest, as sha256sum prints it.
                                    maxLength: 64
                                    pattern: ^[0-9a-fA-F]{64}$
                                    type: string
                              number:
                                description: A text file that holds one number, such as -1.5 or 2e-3, and nothing else.
                                required:
                                - path
                                - expected
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The number.
                                    type: number
                                  tolerance:
                                    description: 'How far a number may be from the expected one. Being within either is enough.
                                      Default: equal.'
                                    type: object
                                    properties:
                                      absolute:
                                        description: In the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'As a share of the expected number: 0.01 is 1%.'
                                        minimum: 0
                                        type: number
                              json:
                                description: A JSON file's value, whatever its layout and the order of its keys. Give expected
                                  or reference.
                                required:
                                - path
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The value, as JSON text. With pointer, the value of that part.
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: The name of a reference that holds the JSON. pointer applies to it too.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  pointer:
                                    description: 'A JSON Pointer, such as /results/0/mass, to the only part that is compared.
                                      Default: all of it.'
                                    maxLength: 1024
                                    pattern: ^(/([^/~]|~[01])*)+$
                                    type: string
                                  tolerance:
                                    description: 'How far a number may be from the expected one. Being within either is enough.
                                      Default: equal.'
                                    type: object
                                    properties:
                                      absolute:
                                        description: In the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'As a share of the expected number: 0.01 is 1%.'
                                        minimum: 0
                                        type: number
                                  allowExtraKeys:
                                    description: The output's objects may have keys that are not expected.
                                    type: boolean
                                    default: false
                              table:
                                description: A CSV, TSV or xlsx table. The output needs the reference's columns, in any order,
                                  and its rows.
                                required:
                                - path
                                - reference
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  reference:
                                    description: The name of the reference that holds the expected table.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  keys:
                                    description: 'The columns that identify a row, so that rows may come in any order. Default:
                                      all of them, which leaves no room for a tolerance.'
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  ordered:
                                    description: 'In place of keys: rows are matched by their position.'
                                    type: boolean
                                    default: false
                                  ignoreColumns:
                                    description: Columns of the reference that are not compared.
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  textColumns:
                                    description: Columns that are never read as numbers or dates, so that 007 differs from
                                      7.
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  tolerance:
                                    description: 'How far a number may be from the expected one. Being within either is enough.
                                      Default: equal.'
                                    type: object
                                    properties:
                                      absolute:
                                        description: In the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'As a share of the expected number: 0.01 is 1%.'
                                        minimum: 0
                                        type: number
                                  columnTolerances:
                                    description: For some columns, in place of tolerance.
                                    items:
                                      description: One column's tolerance. Being within either bound is enough. With neither,
                                        numbers must be equal.
                                      required:
                                      - column
                                      type: object
                                      properties:
                                        absolute:
                                          description: In the number's own unit.
                                          minimum: 0
                                          type: number
                                        relative:
                                          description: 'As a share of the expected number: 0.01 is 1%.'
                                          minimum: 0
                                          type: number
                                        column:
                                          description: The column's header.
                                          maxLength: 200
                                          minLength: 1
                                          pattern: ^[^\x00-\x1f\x7f]*$
                                          type: string
                                    maxItems: 256
                                    type: array
                                  partialCredit:
                                    description: Score the share of rows that are right. Missing and surplus rows count as
                                      wrong.
                                    type: boolean
                                    default: false
                                  sheet:
                                    description: 'The sheet to read in xlsx files. Default: the only one that is not empty.'
                                    maxLength: 200
                                    minLength: 1
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  decimalMark:
                                    description: 'How to read 1,234, or 1.234 between semicolons, in a file whose other numbers
                                      do not show whether its decimal mark is a Point or a Comma. Default: such a number is
                                      an error.'
                                    enum:
                                    - Point
                                    - Comma
                                    type: string
                              mesh:
                                description: 'The distance between two surfaces, in STL files, as they lie: neither is moved
                                  or scaled.'
                                required:
                                - path
                                - reference
                                - within
                                type: object
                                properties:
                                  path:
                                    description: 'The output file: absolute, or relative to the working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  reference:
                                    description: The name of the reference that holds the expected surface.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  metric:
                                    description: Max is the Hausdorff distance. Mean is the mean over one surface's area of
                                      the distance to the other, raised in proportion if the output's area exceeds the reference's.
                                      Each is measured both ways, and the greater counts.
                                    enum:
                                    - Max
                                    - Mean
                                    type: string
                                    default: Max
                                  within:
                                    description: The distance up to which the score is 1, in the files' unit. More than 0.
                                    minimum: 0
                                    type: number
                                  zeroAt:
                                    description: 'For partial credit: the score falls in a straight line from within to 0
                                      at this distance.'
                                    minimum: 0
                                    type: number
                              probe:
                                description: A command that is run in the sandbox once the agent has ended. What it should
                                  print stays outside.
                                required:
                                - command
                                type: object
                                properties:
                                  command:
                                    description: Shell text, run in the working directory.
                                    maxLength: 65536
                                    minLength: 1
                                    type: string
                                  expected:
                                    description: 'What it must print, but for line ends and the white space around it. Default:
                                      anything.'
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: 'In place of expected: the name of a reference that holds that text.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  exitCode:
                                    description: The status with which it must exit.
                                    maximum: 255
                                    minimum: 0
                                    type: integer
                                    default: 0
                                  timeout:
                                    description: How long it may take before it scores 0.
                                    maxLength: 24
                                    pattern: ^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$
                                    type: string
                                    default: 30s
                                  user:
                                    description: 'The name or id of the user that runs it. Default: root.'
                                    maxLength: 200
                                    minLength: 1
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                              judge:
                                description: A question about an image, put to the vision model of grading.judge.
                                required:
                                - path
                                - question
                                type: object
                                properties:
                                  path:
                                    description: 'The output image, a PNG, JPEG, GIF or WebP: absolute, or relative to the
                                      working directory.'
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  question:
                                    description: A narrow question that yes or no answers.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  expected:
                                    description: 'The answer that passes: true for yes, false for no.'
                                    type: boolean
                                    default: true
                                  reference:
                                    description: The name of a reference image, shown before the output for the question to
                                      compare it with.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                          maxItems: 100
                          minItems: 1
                          type: array
                        references:
                          description: Files by name, for checks to compare with. They never enter the sandbox.
                          maxProperties: 256
                          type: object
                          additionalProperties:
                            maxLength: 262144
                            type: string
                        artifacts:
                          description: 'Files and folders to keep, and to copy into the grader''s pod under grading.mode:
                            Separate.'
                          items:
                            maxLength: 1024
                            minLength: 1
                            pattern: ^[^\x00\n]*$
                            type: string
                          maxItems: 64
                          type: array
                        tags:
                          description: Free text, for suite.select.
                          items:
                            maxLength: 200
                            minLength: 1
                            pattern: ^[^\x00-\x1f\x7f]*$
                            type: string
                          maxItems: 64
                          type: array
                        solution:
                          description: Shell text that solves the task. Only the reference agent gets it.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        image:
                          description: 'Any image with /bin/sh. Default: suite.defaults.image, else the chart''s sandbox.defaultImage.'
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
                          description: What the task reserves of a Quota machine, and its limit there. suite.defaults.resources
                            fills in what is left out.
                          type: object
                          properties:
                            cpu:
                              description: 'Default: 1, or the machine''s CPU if that is less.'
                              allOf:
                              - exclusiveMinimum: true
                                minimum: 0
                              maximum: 4096
                              minimum: 0.01
                              pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                              x-kubernetes-preserve-unknown-fields: true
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
                          description: 'How long the agent may work on this task. Default: until the trial''s time limit.
                            It does not apply under policy Agent.'
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                              && duration(self) > duration('0s')
                        testTimeout:
                          description: How long the test or the checks may take before the grade is GraderError.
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
                  git:
                    description: A public repository, on a host that the chart allows.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: Its address, with no password. It must be HTTPS, unless the chart allows the host with
                          http://.
                        maxLength: 1024
                        pattern: ^https?://[^/?#@ ]+/[^?# ]+$
                        type: string
                      ref:
                        description: 'A branch, a tag or a commit. Default: the default branch. status.suiteCommit shows what
                          it was.'
                        maxLength: 256
                        pattern: ^[^-\s\x00][^\s\x00]*$
                        type: string
                      path:
                        description: 'The suite''s folder within it. Default: all of it.'
                        maxLength: 1024
                        pattern: ^[^/\x00][^\x00]*$
                        type: string
                  digest:
                    description: A suite in the store, as `aosctl suite push` prints it or an earlier run's status shows it.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  select:
                    description: Which of the suite's tasks to run. In a glob, * matches any text and ? any character.
                    type: object
                    properties:
                      tasks:
                        description: 'Globs. A task''s id must match one. Default: any id.'
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      tags:
                        description: 'Globs. One of a task''s tags must match one. Default: any task.'
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      exclude:
                        description: Globs of ids to leave out.
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      workloads:
                        description: 'Globs. The name or the tier of a suite''s own workload must match one. Default: all
                          of them.'
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                  defaults:
                    description: For what the suite's own files leave out.
                    type: object
                    properties:
                      image:
                        description: For tasks with neither an image nor a Dockerfile.
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S*$
                        type: string
                      resources:
                        description: For tasks and separate graders that give no cpu, or no memory, of their own.
                        type: object
                        properties:
                          cpu:
                            description: 'Default: 1, or the machine''s CPU if that is less.'
                            allOf:
                            - exclusiveMinimum: true
                              minimum: 0
                            maximum: 4096
                            minimum: 0.01
                            pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: 'Default: 1Gi, or the machine''s memory if that is less.'
                            maxLength: 28
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                              rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                                q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                        default: {}
                  overrides:
                    description: In place of what the suite's own files ask for. Scores may then differ from the suite's own.
                    type: object
                    properties:
                      cpu:
                        description: Of every task and every separate grader.
                        allOf:
                        - exclusiveMinimum: true
                          minimum: 0
                        maximum: 4096
                        minimum: 0.01
                        pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: Of every task and every separate grader.
                        maxLength: 28
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                          rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                            q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                      timeLimit:
                        description: 'Of the suite''s own workloads. Default: the workload''s own, else the AOS-Bench paper''s
                          limit for the tier, else 150m.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                            && duration(self) > duration('0s')
                  built:
                    description: Where `aosctl suite build` has put the images of tasks that have a Dockerfile.
                    type: object
                    properties:
                      repository:
                        description: What was given to --push. The default is that of images loaded into the embedded cluster.
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S*$
                        type: string
                        default: aos-operator/task
                      all:
                        description: Use them for tasks that also name an image, as --all builds them.
                        type: boolean
                        default: false
                  data:
                    description: Your copy of data that the suite needs and does not hold. Only proctors mount it, read-only.
                    required:
                    - claimName
                    type: object
                    properties:
                      claimName:
                        description: A PersistentVolumeClaim in the run's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      path:
                        description: 'The data''s folder on that volume. Default: its root.'
                        maxLength: 1024
                        pattern: ^[^/\x00][^\x00]*$
                        type: string
                  timeScale:
                    description: Multiplies the release times and time limits of the suite's own workloads, but not defaults.timeLimit.
                    maximum: 10
                    minimum: 0.0001
                    type: number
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
                    description: Shell text, run once in each sandbox before the agent, with no access to the model. It is
                      off the clock. A Quota stream runs it ahead of each task's admission.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  env:
                    description: More variables for the agent and for setup. Graders do not get them.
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
                description: The model. The agent reaches it only through the proctor's gateway, which measures every turn
                  and refuses a request for any other.
                required:
                - name
                - url
                type: object
                x-kubernetes-validations:
                - message: keyHeader needs keySecretRef
                  rule: '!has(self.keyHeader) || has(self.keySecretRef)'
                properties:
                  name:
                    description: The model's name at the endpoint.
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
                      providerToolCall:
                        description: Dollars for one call of a tool that the provider runs, such as 0.01 for a web search.
                          If the other prices are set and this is not, such tools are refused.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                  serving:
                    description: What the endpoint cannot tell us, such as engine, quantisation and GPUs. It goes on the result
                      card, and `aosctl compare` lists where two runs differ in it.
                    maxProperties: 32
                    type: object
                    additionalProperties:
                      maxLength: 256
                      type: string
                  maxConcurrentRequests:
                    description: Requests in flight over the whole run, divided so that a task has as many alone as in a stream.
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxLostPercent:
                    description: The share of a task's or a trial's time that may be lost to 429s and outages before it is
                      a ModelError.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 10
              budget:
                description: What may be spent on the model. All but perTask can be changed while the run goes on.
                type: object
                properties:
                  usd:
                    description: The run's cost, the judge's included, at which it is suspended. Raise it to resume. Trials
                      that it interrupts start again.
                    maximum: 1000000000
                    minimum: 0
                    type: number
                  perTask:
                    description: The same for a task alone and in a stream. Once a task has used any of these up, its next
                      request ends it as BudgetExhausted. Under policy Agent the stream's tasks pool theirs.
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
                  perTrial:
                    description: Once a trial has used any of these up, its next request ends it as BudgetExhausted. In a
                      run with a delta it must leave each task of a stream what that task has alone.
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
                    description: 'The machine''s cores. Default: those of the suite''s own workloads, else 4.'
                    allOf:
                    - exclusiveMinimum: true
                      minimum: 0
                    maximum: 4096
                    minimum: 0.01
                    pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: 'The machine''s memory. Default: that of the suite''s own workloads, else 8Gi.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  storage:
                    description: 'What one sandbox may write to disk before its tasks end as OutOfDisk. Default: 20Gi or what
                      its task asks for if that is more, which unlike a given size is not reserved on the node.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: 'Quota gives each task a pod of its own under one ResourceQuota, so tasks reserve the machine.
                      Container runs them all in one pod, where they share files and contend for cores. Default: Container
                      for a suite with workloads of its own, else Quota.'
                    enum:
                    - Quota
                    - Container
                    type: string
                  image:
                    description: 'The image of a Container machine, in isolated trials too. Default: the one image that the
                      workload''s tasks name.'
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
                  prewarmedPods:
                    description: 'For Quota: how many pods a stream may start and set up for waiting tasks while its machine
                      or its slots are full. They take room on the cluster, but no agent runs in them. Default: 4.'
                    maximum: 100
                    minimum: 0
                    type: integer
                default: {}
              workloads:
                description: 'The streams to run. Default: the suite''s own, else one, named default, with every task and
                  Normal arrivals.'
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
                      description: 'At this time on the trial''s clock every process is stopped, and what was done is graded.
                        It must be later than the last release. Default: 150m, or the last release plus the longest that a
                        task may take alone if that is more.'
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                        rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                          && duration(self) > duration('0s')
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
                  - message: 'useIsolated applies only to kind: Adaptive'
                    rule: '!has(self.useIsolated) || self.kind == ''Adaptive'''
                  - message: 'prompt and tools apply only to kind: Agent'
                    rule: '!has(self.prompt) && !has(self.tools) || self.kind == ''Agent'''
                  properties:
                    kind:
                      description: Sequential runs one task at a time, Fixed up to slots, and Unbounded each as it is released.
                        All take the oldest first, and on a Quota machine wait until it fits. Adaptive admits while the machine
                        has room, as measured in a Container and as reserved under Quota. With Agent, one agent claims its
                        tasks over MCP.
                      enum:
                      - Sequential
                      - Fixed
                      - Unbounded
                      - Adaptive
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
                    useIsolated:
                      description: 'For Adaptive in a Container: tell it each task''s mean CPU and peak memory in this run''s
                        isolated trials. Its streams then follow those trials, and its default name is adaptive-informed.'
                      type: boolean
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
                  from:
                    description: A run in this namespace whose isolated trials to take in place of running them. It must have
                      had the same agent, model, machine and tasks. If it has not ended, this run waits. What it lacks is
                      run.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                      rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                default:
                  enabled: true
                  timeLimit: 90m
              grading:
                description: How the agent's work is graded.
                type: object
                properties:
                  mode:
                    description: 'InPlace grades in the agent''s own container. Separate grades in a fresh pod, into which
                      only the artifacts are copied. Default: what each task says, else InPlace.'
                    enum:
                    - InPlace
                    - Separate
                    type: string
                  rewardKey:
                    description: 'The key of reward.json that is the reward. Default: reward, or the only key.'
                    maxLength: 200
                    minLength: 1
                    type: string
                  artifacts:
                    description: Files and folders to keep from every task, besides its own artifacts. A relative path is
                      under the task's working directory.
                    items:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[^\x00\n]*$
                      type: string
                    maxItems: 64
                    type: array
                  env:
                    description: Variables for graders, and for ${NAME} in a task's own variables.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: names must be letters, digits and '_', and not begin with a digit or AOS_
                      rule: self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$') && !name.startsWith('AOS_'))
                    additionalProperties:
                      maxLength: 32768
                      pattern: ^[^\x00]*$
                      type: string
                  envFrom:
                    description: More of the same, from Secrets and ConfigMaps. Where both have a name, env wins.
                    items:
                      description: Variables, one for each key.
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of secretRef and configMapRef
                        rule: has(self.secretRef) != has(self.configMapRef)
                      properties:
                        secretRef:
                          description: An object in the run's namespace.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                        configMapRef:
                          description: An object in the run's namespace.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: Its name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                    maxItems: 16
                    type: array
                  judge:
                    description: The vision model that answers the questions of judge checks.
                    required:
                    - name
                    - url
                    type: object
                    properties:
                      name:
                        description: The model's name at the endpoint.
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
                      prices:
                        description: US dollars per million tokens. Without them no cost is recorded.
                        required:
                        - input
                        - output
                        type: object
                        properties:
                          input:
                            description: For all input, cached or not.
                            maximum: 1000000000
                            minimum: 0
                            type: number
                          output:
                            description: For output, reasoning included.
                            maximum: 1000000000
                            minimum: 0
                            type: number
                  outputsFrom:
                    description: Run no agent, and grade the artifacts that this run kept. `aosctl regrade` sets it.
                    required:
                    - name
                    - uid
                    type: object
                    properties:
                      name:
                        description: Its name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                          rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                      uid:
                        description: Its metadata.uid.
                        maxLength: 36
                        pattern: ^[-0-9a-f]{36}$
                        type: string
                default:
                  artifacts: []
                  env: {}
                  envFrom: []
              scoring:
                description: What counts.
                type: object
                properties:
                  exclude:
                    description: Globs of the ids of tasks that are run, and so load the machine, but are scored in neither
                      setting.
                    items:
                      maxLength: 200
                      minLength: 1
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    maxItems: 1000
                    type: array
                default:
                  exclude: []
              network:
                description: What a sandbox's pod may reach, where the cluster enforces NetworkPolicies. The condition NetworkEnforced
                  says whether it does.
                type: object
                x-kubernetes-validations:
                - message: allow needs mode AllowList or Public
                  rule: self.mode != 'ModelOnly' || !has(self.allow) || size(self.allow) == 0
                - message: mode AllowList needs allow; for nothing but the model, use ModelOnly
                  rule: self.mode != 'AllowList' || has(self.allow) && size(self.allow) > 0
                properties:
                  mode:
                    description: ModelOnly opens only the model and the judge, AllowList those and allow, and Public all of
                      that and every public address. Under Public, a task's own limit on the network narrows it.
                    enum:
                    - ModelOnly
                    - AllowList
                    - Public
                    type: string
                    default: Public
                  allow:
                    description: What else to open, private addresses included.
                    items:
                      description: A host, a range of addresses, or pods.
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of host, cidr and namespace
                        rule: '[has(self.host), has(self.cidr), has(self.__namespace__)].exists_one(given, given)'
                      - message: podLabels needs namespace
                        rule: '!has(self.podLabels) || size(self.podLabels) == 0 || has(self.__namespace__)'
                      properties:
                        host:
                          description: A name in DNS, or a Service as NAME or NAME.NAMESPACE.svc. No wildcards.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        cidr:
                          description: Such as 10.1.0.0/16. A private range that is only a part of it stays closed.
                          maxLength: 49
                          pattern: ^[0-9a-fA-F:.]+/[0-9]{1,3}$
                          type: string
                        namespace:
                          description: The pods of this namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        podLabels:
                          description: 'With namespace: only the pods with these labels.'
                          maxProperties: 32
                          type: object
                          additionalProperties:
                            maxLength: 63
                            type: string
                        ports:
                          description: 'TCP ports. Default: all.'
                          items:
                            maximum: 65535
                            minimum: 1
                            type: integer
                          maxItems: 32
                          type: array
                    maxItems: 64
                    type: array
                  requireEnforcement:
                    description: Start no agent unless its pod was seen to be held to its NetworkPolicy. The chart can require
                      this of every run.
                    type: boolean
                    default: false
                default:
                  mode: Public
                  allow: []
                  requireEnforcement: false
              pod:
                description: Added to every sandbox's pod.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that its node must have. Keep a run to one type of node, since speed affects the score.
                    maxProperties: 32
                    type: object
                    additionalProperties:
                      maxLength: 63
                      type: string
                  tolerations:
                    description: Taints that it may run under.
                    items:
                      description: A taint that the pods may run under, as in a pod's own spec.
                      type: object
                      properties:
                        key:
                          description: 'The taint''s key. Default: any.'
                          maxLength: 317
                          type: string
                        operator:
                          description: 'Default: Equal.'
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: For Equal.
                          maxLength: 63
                          type: string
                        effect:
                          description: 'Default: any.'
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          description: 'For NoExecute: how long a running pod stays.'
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                    maxItems: 32
                    type: array
                  runtimeClassName:
                    description: A RuntimeClass, such as that of gVisor or Kata.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  imagePullSecrets:
                    description: For the images of tasks and of the agent.
                    items:
                      description: An object in the run's namespace.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: Its name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                    maxItems: 16
                    type: array
                  annotations:
                    description: For your own tools, such as cost reports.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: may not be those of Kubernetes, a runtime, a network plugin, a mesh, an autoscaler or a vault
                      rule: self.all(name, !name.matches('(^|[.])(kubernetes|k8s|cncf|openshift|istio|linkerd|kuma|cilium|projectcalico|ovn|karpenter|amazonaws|hashicorp|katacontainers|gvisor|containerd)[./]'))
                    additionalProperties:
                      maxLength: 4096
                      type: string
              keepSandbox:
                description: How long to keep the pod of a trial in which a task did not pass, for kubectl exec. The pods
                  of a Quota stream, or of a stream that is graded separately, are never kept. Only a run's last five stay,
                  and none while one of its trials waits for room.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h') &&
                    duration(self) > duration('0s')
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
                description: How often a trial, or a separate grader's pod, is started again after a fault of the infrastructure.
                  An agent's own failure is never retried.
                maximum: 10
                minimum: 0
                type: integer
                default: 2
              seed:
                description: Fixes the release times, the reference agent's pauses, the order of trials and the intervals'
                  draws.
                maximum: 9007199254740991
                minimum: 0
                type: integer
                default: 0
              retryOf:
                description: Keep every result of this run, and do only what has none. `aosctl retry` sets it.
                required:
                - name
                - uid
                type: object
                properties:
                  name:
                    description: Its name.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                      rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                  uid:
                    description: Its metadata.uid.
                    maxLength: 36
                    pattern: ^[-0-9a-f]{36}$
                    type: string
              suspend:
                description: Start no more trials. Those that are running finish.
                type: boolean
                default: false
              cancel:
                description: Stop the running trials and end the run. Finished results are kept. It cannot be taken back.
                type: boolean
                x-kubernetes-validations:
                - message: a run that was cancelled cannot go on; see `aosctl retry`
                  rule: self || !oldSelf
                default: false
              ttlAfterFinished:
                description: Delete the run this long after it has ended. Its results stay in the store.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h') &&
                    duration(self) > duration('0s')
                - message: must be at least 10s, so that whoever follows the run sees it end
                  rule: duration(self) >= duration('10s')
          status:
            description: Progress and results, written by the operator.
            type: object
            properties:
              phase:
                description: Succeeded means that the measurement is complete, whatever the agent scored. Suspended means
                  that spec.suspend is set, budget.usd is spent, or the budget was changed to one that is refused.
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
                description: What the run waits for, or how it ended.
                type: string
              conditions:
                description: Complete and Failed, as on a Job; a cancelled run is Failed. Waiting, while anything holds the
                  run or one of its trials up. PodsAccepted, from a dry run of each shape of pod. NetworkEnforced, from what
                  each pod could reach.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              startTime:
                description: When the operator took the run up.
                format: date-time
                type: string
              completionTime:
                description: When it ended.
                format: date-time
                type: string
              suiteDigest:
                description: The digest of the suite's content.
                type: string
              suiteCommit:
                description: The commit that suite.git stood at when the run began.
                type: string
              machine:
                description: The machine, with its defaults resolved but for image. A task may ask for more than the default
                  storage.
                type: object
                properties:
                  cpu:
                    description: 'The machine''s cores. Default: those of the suite''s own workloads, else 4.'
                    allOf:
                    - exclusiveMinimum: true
                      minimum: 0
                    maximum: 4096
                    minimum: 0.01
                    pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: 'The machine''s memory. Default: that of the suite''s own workloads, else 8Gi.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  storage:
                    description: 'What one sandbox may write to disk before its tasks end as OutOfDisk. Default: 20Gi or what
                      its task asks for if that is more, which unlike a given size is not reserved on the node.'
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: 'Quota gives each task a pod of its own under one ResourceQuota, so tasks reserve the machine.
                      Container runs them all in one pod, where they share files and contend for cores. Default: Container
                      for a suite with workloads of its own, else Quota.'
                    enum:
                    - Quota
                    - Container
                    type: string
                  image:
                    description: 'The image of a Container machine, in isolated trials too. Default: the one image that the
                      workload''s tasks name.'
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
                  prewarmedPods:
                    description: 'For Quota: how many pods a stream may start and set up for waiting tasks while its machine
                      or its slots are full. They take room on the cluster, but no agent runs in them. Default: 4.'
                    maximum: 100
                    minimum: 0
                    type: integer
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
                    description: Trials that have started and not finished, less those whose pods were started ahead of their
                      turn.
                    type: integer
                  trialsFinished:
                    description: Trials that have finished, the lost ones included.
                    type: integer
                  trialsLost:
                    description: Trials that gave no result, because infrastructure failed on every try.
                    type: integer
                  trialsCancelled:
                    description: Trials that were running when the run was cancelled. They count as finished.
                    type: integer
                    default: 0
                  tasks:
                    description: Task arrivals over all trials.
                    type: integer
                  tasksFinished:
                    description: Those that have their result.
                    type: integer
              results:
                description: A row per tier and policy. They cover only the trials that have finished, and have no intervals
                  until all have, so a cancelled run has none.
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
                    deltaParts:
                      description: Where the points went. Losses are negative, and the parts add up to delta.
                      required:
                      - neverStarted
                      - cutOff
                      - outOfMemory
                      - finishedWorse
                      - finishedBetter
                      type: object
                      properties:
                        neverStarted:
                          description: Lost on tasks on which the agent never began.
                          type: number
                        cutOff:
                          description: Lost on tasks that a time limit stopped.
                          type: number
                        startUp:
                          description: Lost on tasks that would have had the time they took alone, but for start-up on the
                            stream's clock.
                          type: number
                          default: 0.0
                        budget:
                          description: Lost on tasks that a budget stopped or kept from starting.
                          type: number
                          default: 0.0
                        outOfMemory:
                          description: Lost on tasks that ended as OutOfMemory.
                          type: number
                        finishedWorse:
                          description: Lost on all other tasks.
                          type: number
                        finishedBetter:
                          description: Gained on tasks that scored more in the stream.
                          type: number
                    intervals:
                      description: 95% intervals, each as its low and its high end. One is absent if its figure did not vary.
                      type: object
                      properties:
                        basis:
                          description: 'What was resampled: workloads, streams or tasks.'
                          type: string
                        isolatedScore:
                          description: Of isolatedScore.
                          items:
                            type: number
                          type: array
                        streamScore:
                          description: Of streamScore.
                          items:
                            type: number
                          type: array
                        delta:
                          description: Of delta.
                          items:
                            type: number
                          type: array
                        note:
                          description: Why there are none.
                          type: string
                    throughput:
                      description: Reward per second in the stream, over that of the same tasks run alone one after another.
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
                    idleCoreSeconds:
                      description: Cores left idle while tasks waited, in the mean stream.
                      type: number
                    startUpSeconds:
                      description: From admission until the agent began, added up over the tasks of the mean stream.
                      type: number
                    scored:
                      description: 'The denominator: tasks times attempts that count.'
                      type: integer
                      default: 0
                    leftOut:
                      description: Tasks times attempts left out of both settings, because infrastructure failed in either.
                      type: integer
                      default: 0
                    excluded:
                      description: Tasks times attempts left out of both settings by scoring.exclude.
                      type: integer
                      default: 0
                    graderErrors:
                      description: Grades that count as 0 because the grader gave no reward, and was not shown to be broken.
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
