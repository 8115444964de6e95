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
    - name: Model
      type: string
      jsonPath: .status.modelName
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
        description: A BenchmarkRun measures one agent on a suite of tasks. It runs each task alone, and runs the tasks as
          streams on a shared machine.
        type: object
        required:
        - spec
        properties:
          spec:
            description: What the run measures. After the run is created, only `displayName`, `notes`, `parallelism`, `budget`,
              `suspend`, `cancel` and `ttlAfterFinished` can be changed.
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
            - message: a replay's trials would slow each other at the server; remove parallelism, and set slots
              rule: self.agent.kind != 'replay' || self.parallelism == 1
            - message: budget needs a model
              rule: '!has(self.budget) || has(self.model)'
            - message: a budget in usd needs model.prices
              rule: '!has(self.budget) || !has(self.model) || has(self.model.prices) || !has(self.budget.usd) && !has(self.budget.campaignUsd)
                && !(has(self.budget.perTrial) && has(self.budget.perTrial.usd)) && !(has(self.budget.perTask) && has(self.budget.perTask.usd))'
            - message: a scripted model costs the campaign nothing, so remove budget.campaignUsd
              rule: '!has(self.model) || !has(self.model.scripted) || !has(self.budget) || !has(self.budget.campaignUsd)'
            - message: a scripted model's pretend cost would be added to the judge's real one; remove model.prices
              rule: '!has(self.model) || !has(self.model.scripted) || !has(self.model.prices) || !has(self.grading) || !has(self.grading.judge)
                || !has(self.grading.judge.prices)'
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
            - rule: has(self.preflight) == has(oldSelf.preflight) && (!has(self.preflight) || self.preflight == oldSelf.preflight)
              message: 'preflight cannot be changed: use a new name, or delete this object first'
              fieldPath: .preflight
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
              displayName:
                description: What reports and comparisons call the run, such as "Opus with the new prompt". The default is
                  the run's name. It can be changed even after the run has ended.
                maxLength: 80
                minLength: 1
                type: string
              notes:
                description: Plain text for the readers of reports and comparisons, such as what the run was meant to find
                  out. It can be changed even after the run has ended.
                maxLength: 2000
                type: string
              suite:
                description: The suite of tasks. Give exactly one of `builtin`, `tasks`, `git` and `digest`.
                type: object
                x-kubernetes-validations:
                - message: give exactly one of builtin, tasks, git and digest
                  rule: '[has(self.builtin), has(self.tasks), has(self.git), has(self.digest)].exists_one(it, it)'
                properties:
                  builtin:
                    description: A suite that ships with the operator. The `tiny` suite is easy enough for a small open model.
                      The `desktop` suite needs the image aos-operator/desktop:local, which `aosctl run` builds for the embedded
                      cluster, and `aosctl install --desktop` for any other. Your own tasks can name it too, or build on it.
                    enum:
                    - starter
                    - tiny
                    - desktop
                    type: string
                  tasks:
                    description: Tasks that are defined in the run itself.
                    items:
                      description: A task that is defined in the run itself.
                      required:
                      - id
                      - instruction
                      type: object
                      properties:
                        id:
                          description: The task's id, which must be unique within the suite. It may be any text without control
                            characters.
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
                          description: A shell script that grades the work after the agent has stopped. The reward is the
                            number that it writes to /logs/verifier/reward.txt or reward.json. If it writes neither, the reward
                            is 1 if it exits with 0, and 0 otherwise.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        checks:
                          description: Declarative checks that grade the work, with weights for partial credit. Use them instead
                            of `test`.
                          items:
                            description: One check. Besides `name`, `weight` and `gate`, set exactly one field, which selects
                              the kind of check.
                            required:
                            - name
                            type: object
                            properties:
                              name:
                                description: The name that is shown with the check's result. It must be unique within the
                                  task.
                                maxLength: 200
                                minLength: 1
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              weight:
                                description: The check's weight. The task's reward is the weighted mean of its checks' scores.
                                  Only a gate may have a weight of 0.
                                maximum: 1000000
                                minimum: 0
                                type: number
                                default: 1
                              gate:
                                description: If true, the task's reward is 0 unless this check scores 1.
                                type: boolean
                                default: false
                              exact:
                                description: Compares a text file with the expected text, ignoring the style of line endings
                                  and any leading or trailing whitespace. Give either `expected` or `reference`. A byte order
                                  mark, and how accents are composed, are also ignored.
                                required:
                                - path
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The text that the file must contain.
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: The name of a reference file that contains the expected text.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  ignoreCase:
                                    description: If true, upper-case and lower-case letters count as the same.
                                    type: boolean
                                    default: false
                              hash:
                                description: Checks a file byte for byte, by its SHA-256 digest.
                                required:
                                - path
                                - sha256
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  sha256:
                                    description: The expected digest, as `sha256sum` prints it.
                                    maxLength: 64
                                    pattern: ^[0-9a-fA-F]{64}$
                                    type: string
                              number:
                                description: Checks a text file that contains one number, such as -1.5 or 2e-3, and nothing
                                  else.
                                required:
                                - path
                                - expected
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The number that the file must contain.
                                    type: number
                                  tolerance:
                                    description: How far a number may be from the expected value. Meeting either bound is
                                      enough. By default the numbers must be equal. Numbers are compared as decimals, so 1.1
                                      is within 0.1 of 1.
                                    type: object
                                    properties:
                                      absolute:
                                        description: The largest allowed difference, in the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'The largest allowed difference, as a fraction of the expected value:
                                          0.01 means 1%.'
                                        minimum: 0
                                        type: number
                              json:
                                description: Compares a JSON file with the expected value, ignoring formatting and the order
                                  of keys. Give either `expected` or `reference`. NaN and repeated keys fail the check.
                                required:
                                - path
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  expected:
                                    description: The expected value, written as JSON text. If `pointer` is set, give only
                                      the value at that pointer.
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: The name of a reference file that contains the expected JSON. `pointer` applies
                                      to this file too.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  pointer:
                                    description: A JSON Pointer, such as /results/0/mass, that selects the only part to compare.
                                      By default the whole document is compared.
                                    maxLength: 1024
                                    pattern: ^(/([^/~]|~[01])*)+$
                                    type: string
                                  tolerance:
                                    description: How far a number may be from the expected value. Meeting either bound is
                                      enough. By default the numbers must be equal. Numbers are compared as decimals, so 1.1
                                      is within 0.1 of 1.
                                    type: object
                                    properties:
                                      absolute:
                                        description: The largest allowed difference, in the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'The largest allowed difference, as a fraction of the expected value:
                                          0.01 means 1%.'
                                        minimum: 0
                                        type: number
                                  allowExtraKeys:
                                    description: If true, objects in the output may have keys that the expected value lacks.
                                    type: boolean
                                    default: false
                              table:
                                description: Compares a CSV, TSV or xlsx table with a reference table. The output must have
                                  the reference's columns, in any order, and the same rows.
                                required:
                                - path
                                - reference
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  reference:
                                    description: The name of the reference file that contains the expected table.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  keys:
                                    description: The columns that identify a row, so that rows may come in any order. By default
                                      every column is a key, and then no tolerance can be set.
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  ordered:
                                    description: If true, rows are matched by their position. Use it instead of `keys`.
                                    type: boolean
                                    default: false
                                  ignoreColumns:
                                    description: The columns of the reference that are not compared.
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  textColumns:
                                    description: The columns that are compared as text, never as numbers or dates, so that
                                      007 differs from 7.
                                    items:
                                      maxLength: 200
                                      minLength: 1
                                      pattern: ^[^\x00-\x1f\x7f]*$
                                      type: string
                                    maxItems: 256
                                    type: array
                                  tolerance:
                                    description: How far a number may be from the expected value. Meeting either bound is
                                      enough. By default the numbers must be equal. Numbers are compared as decimals, so 1.1
                                      is within 0.1 of 1.
                                    type: object
                                    properties:
                                      absolute:
                                        description: The largest allowed difference, in the number's own unit.
                                        minimum: 0
                                        type: number
                                      relative:
                                        description: 'The largest allowed difference, as a fraction of the expected value:
                                          0.01 means 1%.'
                                        minimum: 0
                                        type: number
                                  columnTolerances:
                                    description: Tolerances for individual columns, which replace `tolerance` for those columns.
                                    items:
                                      description: The tolerance for one column. Meeting either bound is enough. If neither
                                        is given, the numbers must be equal.
                                      required:
                                      - column
                                      type: object
                                      properties:
                                        absolute:
                                          description: The largest allowed difference, in the number's own unit.
                                          minimum: 0
                                          type: number
                                        relative:
                                          description: 'The largest allowed difference, as a fraction of the expected value:
                                            0.01 means 1%.'
                                          minimum: 0
                                          type: number
                                        column:
                                          description: The header of the column.
                                          maxLength: 200
                                          minLength: 1
                                          pattern: ^[^\x00-\x1f\x7f]*$
                                          type: string
                                    maxItems: 256
                                    type: array
                                  partialCredit:
                                    description: If true, the score is the fraction of rows that are correct. Missing and
                                      extra rows count as wrong. The correct rows are divided by the rows of the longer table.
                                    type: boolean
                                    default: false
                                  sheet:
                                    description: The sheet to read from an xlsx file. By default the file must have only one
                                      sheet that is not empty.
                                    maxLength: 200
                                    minLength: 1
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  decimalMark:
                                    description: The decimal mark to assume for an ambiguous number, such as 1,234 (or 1.234
                                      in a file separated by semicolons), when the other numbers in its column do not settle
                                      it. By default the file's other numeric columns decide, and if they cannot, the number
                                      is an error that names its cell.
                                    enum:
                                    - Point
                                    - Comma
                                    type: string
                              mesh:
                                description: Measures the distance between two surfaces in STL files. Neither surface is moved
                                  or scaled first.
                                required:
                                - path
                                - reference
                                - within
                                type: object
                                properties:
                                  path:
                                    description: The output file to check. The path is absolute, or relative to the working
                                      directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  reference:
                                    description: The name of the reference file that contains the expected surface.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  metric:
                                    description: How the distance is measured. `Max` is the Hausdorff distance. `Mean` is
                                      the distance to the other surface, averaged over one surface's area, and scaled up in
                                      proportion if the output's area is larger than the reference's. Both are measured in
                                      both directions, and the larger value counts. They are taken from 10,000 fixed points
                                      on each surface, and for `Max` also from every vertex, so a gap smaller than their spacing
                                      can be missed.
                                    enum:
                                    - Max
                                    - Mean
                                    type: string
                                    default: Max
                                  within:
                                    description: The largest distance that scores 1, in the files' own unit. It must be greater
                                      than 0.
                                    minimum: 0
                                    type: number
                                  zeroAt:
                                    description: 'The distance at which the score reaches 0. Set it to give partial credit:
                                      the score then falls linearly from 1 at `within`.'
                                    minimum: 0
                                    type: number
                              probe:
                                description: Runs a command in the sandbox after the agent has ended, and checks its exit
                                  code and output. The expected output never enters the sandbox. The output includes stderr.
                                  Under `Separate` the command sees only the artifacts, and a task that was probed in place
                                  cannot be regraded.
                                required:
                                - command
                                type: object
                                properties:
                                  command:
                                    description: The shell script to run in the working directory.
                                    maxLength: 65536
                                    minLength: 1
                                    type: string
                                  expected:
                                    description: The text that the command must print, ignoring the style of line endings
                                      and any leading or trailing whitespace. By default any output is accepted.
                                    maxLength: 65536
                                    type: string
                                  reference:
                                    description: The name of a reference file that contains the expected output. Use it instead
                                      of `expected`.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  exitCode:
                                    description: The exit code that the command must return.
                                    maximum: 255
                                    minimum: 0
                                    type: integer
                                    default: 0
                                  timeout:
                                    description: How long the command may run. If it takes longer, the check scores 0.
                                    maxLength: 24
                                    pattern: ^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$
                                    type: string
                                    default: 30s
                                  user:
                                    description: The name or id of the user that runs the command. The default is root.
                                    maxLength: 200
                                    minLength: 1
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                              judge:
                                description: Asks the vision model in `grading.judge` a question about an image. The image
                                  is scaled to at most 1,024 pixels a side. This check runs last, and only if no gate has
                                  failed. After an unexplained failure, the judge is asked about a blank image, to tell an
                                  outage from a bad image. If it answers that after three failures, the agent's image is blamed.
                                required:
                                - path
                                - question
                                type: object
                                properties:
                                  path:
                                    description: The output image to check, which must be a PNG, JPEG, GIF or WebP file. The
                                      path is absolute, or relative to the working directory.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                                  question:
                                    description: A specific question that can be answered with yes or no.
                                    maxLength: 4096
                                    minLength: 1
                                    type: string
                                  expected:
                                    description: 'The answer that passes the check: true means yes, and false means no.'
                                    type: boolean
                                    default: true
                                  reference:
                                    description: The name of a reference image. The model sees it before the output, so the
                                      question can compare the two.
                                    maxLength: 1024
                                    minLength: 1
                                    pattern: ^[^\x00\n]*$
                                    type: string
                          maxItems: 100
                          minItems: 1
                          type: array
                        references:
                          description: Reference files that checks compare the output with, as a map from name to content.
                            They never enter the sandbox.
                          maxProperties: 256
                          type: object
                          additionalProperties:
                            maxLength: 262144
                            type: string
                        artifacts:
                          description: Files and folders to store after the agent has stopped. If `grading.mode` is `Separate`,
                            they are also copied into the grader's pod.
                          items:
                            maxLength: 1024
                            minLength: 1
                            pattern: ^[^\x00\n]*$
                            type: string
                          maxItems: 64
                          type: array
                        tags:
                          description: Free-text tags by which `suite.select` can select the task.
                          items:
                            maxLength: 200
                            minLength: 1
                            pattern: ^[^\x00-\x1f\x7f]*$
                            type: string
                          maxItems: 64
                          type: array
                        solution:
                          description: A shell script that solves the task. Only the reference agent receives it.
                          maxLength: 262144
                          minLength: 1
                          type: string
                        image:
                          description: 'The task''s container image. A script without #! needs /bin/sh there. The default
                            is `suite.defaults.image`, or else the Helm value `sandbox.defaultImage`, or with a desktop `sandbox.desktopImage`.'
                          maxLength: 512
                          minLength: 1
                          pattern: ^\S*$
                          type: string
                        workdir:
                          description: The absolute path of the directory in which the agent and the test start. The default
                            is the image's working directory.
                          maxLength: 1024
                          pattern: ^/[^\x00]*$
                          type: string
                        files:
                          description: Input files that are written when the task starts, as a map from absolute path to content.
                          maxProperties: 256
                          type: object
                          additionalProperties:
                            maxLength: 262144
                            type: string
                        desktop:
                          description: A Linux desktop, which the agent sees and drives with the tools of the MCP server `cua`.
                            The task's image must have Xvfb, TigerVNC's server, or Xorg with its dummy driver.
                          type: object
                          properties:
                            width:
                              description: The screen's width in pixels.
                              maximum: 4096
                              minimum: 200
                              type: integer
                              default: 1024
                            height:
                              description: The screen's height in pixels.
                              maximum: 4096
                              minimum: 200
                              type: integer
                              default: 768
                            programs:
                              description: Shell commands that are started in turn, as the agent's user, before the task's
                                time begins. Each must open a window.
                              items:
                                maxLength: 262144
                                minLength: 1
                                type: string
                              maxItems: 16
                              type: array
                        resources:
                          description: The CPU and memory that the task reserves on a Quota machine. They are also the task's
                            limits. A value that is omitted comes from `suite.defaults.resources`.
                          type: object
                          properties:
                            cpu:
                              description: The task's CPU, such as 2, 0.5 or 500m. The default is 1, or the machine's CPU
                                if that is less.
                              allOf:
                              - exclusiveMinimum: true
                                minimum: 0
                              maximum: 4096
                              minimum: 0.01
                              pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                              x-kubernetes-preserve-unknown-fields: true
                            memory:
                              description: The task's memory. The default is 1Gi, or the machine's memory if that is less.
                              maxLength: 28
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                                rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                                  q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                          default: {}
                        timeout:
                          description: How long the agent may work on this task. By default it may work until the trial's
                            time limit. The timeout does not apply to an agent that claims tasks from the dispatcher and does
                            them itself.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                              && duration(self) > duration('0s')
                        testTimeout:
                          description: How long the test or the checks may take. If they take longer, the grade is GraderError.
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
                    description: A public Git repository that contains the suite. The Helm chart must allow its host. Submodules,
                      Git LFS and redirects to other hosts are rejected, so push a checkout of such a repository instead.
                    required:
                    - url
                    type: object
                    properties:
                      url:
                        description: The repository's URL, without a password. It must use HTTPS, unless the Helm chart allows
                          the host with http://.
                        maxLength: 1024
                        pattern: ^https?://[^/?#@ ]+/[^?# ]+$
                        type: string
                      ref:
                        description: The branch, tag or commit to read. The default is the repository's default branch. `status.suiteCommit`
                          shows the commit that was used.
                        maxLength: 256
                        pattern: ^[^-\s\x00][^\s\x00]*$
                        type: string
                      path:
                        description: The suite's folder, or its .jsonl file of trajectories, within the repository. The default
                          is the whole repository.
                        maxLength: 1024
                        pattern: ^[^/\x00][^\x00]*$
                        type: string
                  digest:
                    description: The digest of a suite in the store. `aosctl suite push` prints it, and an earlier run's `status.suiteDigest`
                      shows it.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  select:
                    description: Which of the suite's tasks to run. In a glob, * matches any text and ? matches any one character.
                      A glob that matches nothing is an error.
                    type: object
                    properties:
                      tasks:
                        description: Globs for task ids. A task is selected only if its id matches one of them. By default
                          every id matches.
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      tags:
                        description: Globs for tags. A task is selected only if one of its tags matches one of them. By default
                          tags are ignored.
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      exclude:
                        description: Globs for the ids of tasks that are not run.
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                      workloads:
                        description: Globs for the suite's own workloads. A workload is selected only if its name or its tier
                          matches one of them. By default every workload is selected.
                        items:
                          maxLength: 200
                          minLength: 1
                          pattern: ^[^\x00-\x1f\x7f]*$
                          type: string
                        maxItems: 1000
                        type: array
                  defaults:
                    description: Values for the settings that the suite's own files omit.
                    type: object
                    properties:
                      image:
                        description: The image for tasks that have neither an image nor a Dockerfile.
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S*$
                        type: string
                      resources:
                        description: The CPU and memory for tasks and separate graders that do not set their own.
                        type: object
                        properties:
                          cpu:
                            description: The task's CPU, such as 2, 0.5 or 500m. The default is 1, or the machine's CPU if
                              that is less.
                            allOf:
                            - exclusiveMinimum: true
                              minimum: 0
                            maximum: 4096
                            minimum: 0.01
                            pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: The task's memory. The default is 1Gi, or the machine's memory if that is less.
                            maxLength: 28
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                              rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                                q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                        default: {}
                  overrides:
                    description: Values that replace what the suite's own files ask for. With overrides, scores may differ
                      from those of the unchanged suite.
                    type: object
                    properties:
                      cpu:
                        description: The CPU of every task and every separate grader.
                        allOf:
                        - exclusiveMinimum: true
                          minimum: 0
                        maximum: 4096
                        minimum: 0.01
                        pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        description: The memory of every task and every separate grader.
                        maxLength: 28
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                          rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                            q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                      timeLimit:
                        description: The time limit of the suite's own workloads. The default is the workload's own limit,
                          or else the AOS-Bench paper's limit for the tier, or else the same default as for `workloads[].timeLimit`.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                            && duration(self) > duration('0s')
                  built:
                    description: Where `aosctl suite build` put the images of the tasks that have a Dockerfile.
                    type: object
                    properties:
                      repository:
                        description: The repository that was given to `--push`. The default is the repository of images that
                          were loaded into the embedded cluster.
                        maxLength: 512
                        minLength: 1
                        pattern: ^\S*$
                        type: string
                        default: aos-operator/task
                      all:
                        description: If true, the built images are also used for tasks that name an image as well as having
                          a Dockerfile. Build those with `--all`.
                        type: boolean
                        default: false
                  data:
                    description: Your copy of data that the suite needs but does not contain. Only proctors mount it, and
                      they mount it read-only.
                    required:
                    - claimName
                    type: object
                    properties:
                      claimName:
                        description: The name of a PersistentVolumeClaim in the run's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      path:
                        description: The folder on that volume that contains the data. The default is the volume's root.
                        maxLength: 1024
                        pattern: ^[^/\x00][^\x00]*$
                        type: string
                  timeScale:
                    description: A factor by which the release times and time limits of the suite's own workloads are multiplied.
                      It does not apply to `overrides.timeLimit`.
                    maximum: 10
                    minimum: 0.0001
                    type: number
              agent:
                description: The agent that is measured.
                required:
                - kind
                type: object
                x-kubernetes-validations:
                - message: 'command is required with kind: command or acp, and allowed with no other kind'
                  rule: has(self.command) == (self.kind in ['command', 'acp'])
                - message: 'preset applies only to kind: acp; to change a shipped one, copy its file'
                  rule: '!has(self.preset) || self.kind == ''acp'''
                - message: 'pause applies only to kind: reference'
                  rule: '!has(self.pause) || self.kind == ''reference'''
                - message: 'replay applies only to kind: replay'
                  rule: '!has(self.replay) || self.kind == ''replay'''
                properties:
                  kind:
                    description: Which agent to run. `reference` runs each task's own solution, `noop` does nothing, and `command`
                      runs your own command. So does `acp`, for a command that speaks the Agent Client Protocol. `replay`
                      sends a suite of recorded conversations to `spec.model`. The other kinds run the coding agent of that
                      name, unmodified, and need `spec.model`.
                    enum:
                    - reference
                    - noop
                    - command
                    - acp
                    - replay
                    - claude-code
                    - codex
                    - mini-swe-agent
                    - kimi-code
                    - copilot
                    - gemini-cli
                    - mistral-vibe
                    - opencode
                    - pi
                    - qwen-code
                    type: string
                  command:
                    description: The shell script that starts your agent, for kinds `command` and `acp`. It runs once per
                      task, or once per stream under the Agent policy, with the AOS_* environment variables set.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  preset:
                    description: How an agent that speaks the Agent Client Protocol is installed, pointed at the gateway,
                      and kept from contacting other hosts. Anyone who can read the run can read it.
                    type: object
                    properties:
                      packages:
                        description: The agent's package and then any others that it needs, each as `npm:NAME@VERSION`, `pypi:NAME@VERSION`
                          or, from conda-forge, `conda:NAME@VERSION`. Versions are exact. Their programs are added to the
                          end of PATH. Node 24 and Python 3.12 come as needed, unless `conda:nodejs` or `conda:python` is
                          listed. The bundle's name is the default for `agent.image`.
                        items:
                          maxLength: 256
                          pattern: ^(npm:(@[A-Za-z0-9][-A-Za-z0-9._]*/)?[A-Za-z0-9][-A-Za-z0-9._]*@[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9a-z]{1,60})?|(pypi:[A-Za-z0-9][-A-Za-z0-9._]*(\[[-a-z0-9_,]+\])?|conda:[A-Za-z0-9][-A-Za-z0-9._]*)@[0-9]+(\.[0-9]+){1,3}([-.a-z][-.0-9a-z]{0,60})?)$
                          type: string
                        maxItems: 16
                        type: array
                      programs:
                        description: 'Further programs for PATH: each name, and a glob under /opt/agent that matches one file.
                          No install script is run, so use this where one would have put a program in place.'
                        maxProperties: 16
                        type: object
                        additionalProperties:
                          maxLength: 256
                          pattern: ^\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*(/\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*)*$
                          type: string
                      omit:
                        description: Globs under /opt/agent to leave out of the bundle. npm's packages are in `node_modules`,
                          and the others in `runtime`.
                        items:
                          maxLength: 256
                          pattern: ^\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*(/\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*)*$
                          type: string
                        maxItems: 32
                        type: array
                      env:
                        description: The agent's variables. A value is plain text, in which only ${AOS_MODEL_URL}, ${AOS_MODEL_NAME},
                          ${AOS_MODEL_KEY}, ${AOS_MCP_URL} and ${AOS_AGENT_HOME} are replaced. The last is a new folder for
                          each launch. `agent.env` overrides a value that has none of these. The agent's commands inherit
                          the variables, so those that common tools read, such as HOME and npm_config_offline, are rejected.
                        maxProperties: 128
                        type: object
                        additionalProperties:
                          maxLength: 32768
                          pattern: ^[^\x00]*$
                          type: string
                      files:
                        description: The text of each configuration file, by its path in AOS_AGENT_HOME. The same names are
                          replaced.
                        maxProperties: 32
                        type: object
                        additionalProperties:
                          maxLength: 32768
                          pattern: ^[^\x00]*$
                          type: string
                      mode:
                        description: The session mode to select, such as one that asks for no permission.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      authMethod:
                        description: The method to name in the protocol's `authenticate` request. By default none is sent.
                        maxLength: 256
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      apis:
                        description: The model APIs that the agent speaks. With any, the run needs a model that has one of
                          them.
                        items:
                          description: An API that the agent speaks. Its settings add to the preset's own, and override them.
                          required:
                          - api
                          type: object
                          properties:
                            env:
                              description: The agent's variables. A value is plain text, in which only ${AOS_MODEL_URL}, ${AOS_MODEL_NAME},
                                ${AOS_MODEL_KEY}, ${AOS_MCP_URL} and ${AOS_AGENT_HOME} are replaced. The last is a new folder
                                for each launch. `agent.env` overrides a value that has none of these. The agent's commands
                                inherit the variables, so those that common tools read, such as HOME and npm_config_offline,
                                are rejected.
                              maxProperties: 128
                              type: object
                              additionalProperties:
                                maxLength: 32768
                                pattern: ^[^\x00]*$
                                type: string
                            files:
                              description: The text of each configuration file, by its path in AOS_AGENT_HOME. The same names
                                are replaced.
                              maxProperties: 32
                              type: object
                              additionalProperties:
                                maxLength: 32768
                                pattern: ^[^\x00]*$
                                type: string
                            mode:
                              description: The session mode to select, such as one that asks for no permission.
                              maxLength: 256
                              minLength: 1
                              pattern: ^[^\x00-\x1f\x7f]+$
                              type: string
                            authMethod:
                              description: The method to name in the protocol's `authenticate` request. By default none is
                                sent.
                              maxLength: 256
                              minLength: 1
                              pattern: ^[^\x00-\x1f\x7f]+$
                              type: string
                            api:
                              description: The value of `spec.model.api` for which these settings hold.
                              enum:
                              - OpenAI
                              - Anthropic
                              - Gemini
                              type: string
                        maxItems: 8
                        type: array
                      desktop:
                        description: Settings that are laid over the others for a task that has a desktop. Many agents drop
                          screenshots unless they are told that the model takes images.
                        type: object
                        properties:
                          env:
                            description: The agent's variables. A value is plain text, in which only ${AOS_MODEL_URL}, ${AOS_MODEL_NAME},
                              ${AOS_MODEL_KEY}, ${AOS_MCP_URL} and ${AOS_AGENT_HOME} are replaced. The last is a new folder
                              for each launch. `agent.env` overrides a value that has none of these. The agent's commands
                              inherit the variables, so those that common tools read, such as HOME and npm_config_offline,
                              are rejected.
                            maxProperties: 128
                            type: object
                            additionalProperties:
                              maxLength: 32768
                              pattern: ^[^\x00]*$
                              type: string
                          files:
                            description: The text of each configuration file, by its path in AOS_AGENT_HOME. The same names
                              are replaced.
                            maxProperties: 32
                            type: object
                            additionalProperties:
                              maxLength: 32768
                              pattern: ^[^\x00]*$
                              type: string
                          mode:
                            description: The session mode to select, such as one that asks for no permission.
                            maxLength: 256
                            minLength: 1
                            pattern: ^[^\x00-\x1f\x7f]+$
                            type: string
                          authMethod:
                            description: The method to name in the protocol's `authenticate` request. By default none is sent.
                            maxLength: 256
                            minLength: 1
                            pattern: ^[^\x00-\x1f\x7f]+$
                            type: string
                      versionCommand:
                        description: A shell command that prints the agent's version. By default the protocol's `agentInfo`
                          gives it.
                        maxLength: 32768
                        pattern: ^[^\x00]*$
                        type: string
                      mcpTransports:
                        description: The kinds of MCP server that the agent takes in the protocol. A task that has another
                          is rejected. The dispatcher needs `streamable-http`.
                        items:
                          enum:
                          - streamable-http
                          - sse
                          - stdio
                          type: string
                        maxItems: 3
                        type: array
                        default:
                        - streamable-http
                        - sse
                        - stdio
                      skillsFolder:
                        description: The folder in AOS_AGENT_HOME to which a task's skills are copied. Without it, a task
                          that has skills is rejected.
                        maxLength: 256
                        pattern: ^\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*(/\.?([-A-Za-z0-9_@+]|\*)[-A-Za-z0-9_@+*.]*)*$
                        type: string
                  image:
                    description: An image that contains the agent, as built by `aosctl agent build`. It is mounted read-only
                      at /opt/agent. For an agent that has a preset, the default is the bundle of the preset's packages.
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  version:
                    description: The version that the agent's program must report. By default any version is accepted. A wrong
                      version is treated like a failure of `setup`. For a kind that is a shipped preset, it also chooses the
                      package's version.
                    maxLength: 64
                    pattern: ^[0-9][-0-9A-Za-z.]*$
                    type: string
                  setup:
                    description: A shell script that runs once in each sandbox before the agent starts, without access to
                      the model. Its time is not counted on the trial's clock. In a Quota stream it runs before each task
                      is admitted. If it fails before it has ever worked in the run, the run fails. When tasks have different
                      images, only those on which it fails are excluded.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  env:
                    description: Additional environment variables for the agent and the setup script. Graders do not receive
                      them. Anyone who can read the run can read them. If they set a proxy, the gateway's address and the
                      services' names are added to NO_PROXY.
                    maxProperties: 128
                    type: object
                    x-kubernetes-validations:
                    - message: names must be letters, digits and '_', and not begin with a digit or AOS_
                      rule: self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]*$') && !name.startsWith('AOS_'))
                    additionalProperties:
                      maxLength: 32768
                      pattern: ^[^\x00]*$
                      type: string
                  coordinates:
                    description: 'How the agent''s `cua` tools name a place on a task''s desktop: `Normalized`, from 0 to
                      1000 along each side, or in `Pixels`. As in Agents'' Last Exam v1.1, the default is `Pixels` for `codex`,
                      unless its model is a Gemini, and otherwise `Normalized`.'
                    enum:
                    - Normalized
                    - Pixels
                    type: string
                  pause:
                    description: A wait before the reference agent runs each solution, which simulates a model's thinking
                      time. It is drawn from the run's seed, so a given task and attempt has the same wait in every trial.
                    required:
                    - mean
                    type: object
                    properties:
                      mean:
                        description: The mean of the normal distribution from which the wait is drawn. A negative draw counts
                          as 0.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                      stddev:
                        description: The standard deviation of that distribution.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        default: 0s
                  replay:
                    description: Settings for kind `replay`, which sends recorded conversations to the model by MLPerf's rules.
                    type: object
                    properties:
                      conversations:
                        description: How many conversations each stream replays. Beyond the end of the file it wraps round,
                          and pass n names them ID__repeat_n. The default is one pass. Measurement stops when a slot finds
                          no conversation left, so give several times the most slots.
                        maximum: 5000
                        minimum: 1
                        type: integer
                      toolDelays:
                        description: Whether to wait a row's `delay_seconds` before sending it.
                        type: boolean
                        default: true
                      salt:
                        description: Whether to put MLPerf's salts around the system prompt, so that no conversation finds
                          another's history in the server's cache. Whatever this is, each trial after the first has a salt
                          of its own.
                        type: boolean
                        default: true
                      maxTokens:
                        description: The most output tokens in an answer, unless the recording has its own cap.
                        maximum: 1000000
                        minimum: 1
                        type: integer
                        default: 8192
                      parameters:
                        description: More fields for every request, such as `temperature`, `seed` or `chat_template_kwargs`,
                          unless the recording has its own. At most 16 KiB.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      turnTimeout:
                        description: How long an answer may take. A turn that fails or takes longer ends its conversation,
                          and is not sent again.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                            && duration(self) > duration('0s')
                        default: 10m
              model:
                description: The model that the agent uses. The agent can reach it only through the proctor's gateway, which
                  measures every turn and rejects requests for any other model.
                type: object
                x-kubernetes-validations:
                - message: 'give either url, or scripted: {} for a dry run'
                  rule: has(self.url) != has(self.scripted)
                - message: url needs name, the name by which the endpoint knows the model
                  rule: '!has(self.url) || has(self.name)'
                - message: write a Gemini model's name without models/
                  rule: self.api != 'Gemini' || !has(self.name) || !self.name.startsWith('models/')
                - message: the scripted model takes no key; remove keySecretRef
                  rule: '!has(self.scripted) || !has(self.keySecretRef)'
                - message: keyHeader needs keySecretRef
                  rule: '!has(self.keyHeader) || has(self.keySecretRef)'
                properties:
                  name:
                    description: The name by which the endpoint knows the model. It is required with `url`. The scripted model
                      answers to any name, which matters to agents that choose their tools by it.
                    maxLength: 256
                    pattern: ^[^\x00-\x1f\x7f]+$
                    type: string
                  api:
                    description: The API that the endpoint speaks. Use `OpenAI` for Chat Completions and Responses, `Anthropic`
                      for Messages, and `Gemini` for Google's generateContent. If the agent does not speak `OpenAI`, the scripted
                      model speaks the agent's API instead.
                    enum:
                    - OpenAI
                    - Anthropic
                    - Gemini
                    type: string
                    default: OpenAI
                  url:
                    description: The endpoint's base URL, in the form that the API's official client takes.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: must be a base URL such as http://vllm:8000/v1, with no password and no query
                      rule: self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')
                  scripted:
                    description: A built-in stand-in for a model, with which an agent, a suite and a cluster can be tried
                      for nothing. It runs in the proctor, behind the gateway, and needs no key. Its results say nothing about
                      any model, and are marked as scripted.
                    type: object
                    properties:
                      replies:
                        description: The replies with which each conversation begins, in order. They start again at each task
                          that comes as a message.
                        items:
                          description: One reply of the scripted model. A reply that has only text ends the agent's turn.
                          type: object
                          x-kubernetes-validations:
                          - message: give text, shell or tool, and not both shell and tool
                            rule: 'has(self.shell) ? !has(self.tool) : has(self.tool) || has(self.text)'
                          - message: arguments needs tool
                            rule: '!has(self.arguments) || has(self.tool)'
                          properties:
                            text:
                              description: What the model says.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            shell:
                              description: A command to run with the agent's shell tool, whatever that is called.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            tool:
                              description: The name of a tool to call, without the prefix that an agent gives to MCP tools.
                              maxLength: 256
                              minLength: 1
                              type: string
                            arguments:
                              description: The tool's arguments. Required ones that are missing get placeholders.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                        maxItems: 100
                        type: array
                      solve:
                        description: Whether the model then runs each task's reference solution with the agent's shell tool,
                          and under the Agent policy takes the dispatcher's tasks one at a time. This copies the solutions
                          into the sandbox. In a replay it answers with the recorded commands. The default is true if there
                          are no `replies`.
                        type: boolean
                      timeToFirstToken:
                        description: The delay before a reply's first token. The default is none.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                      timePerOutputToken:
                        description: The delay before each further token. The default is none.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                          rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                      inputTokens:
                        description: The input tokens that each turn reports. The default is one for every four bytes of the
                          request.
                        maximum: 10000000
                        minimum: 1
                        type: integer
                      outputTokens:
                        description: The output tokens that each turn reports. The default is one for every four characters
                          of the reply.
                        maximum: 10000000
                        minimum: 1
                        type: integer
                      cachedPercent:
                        description: The percentage of the input tokens that are reported as read from the cache.
                        maximum: 100
                        minimum: 0
                        type: integer
                        default: 0
                      faults:
                        description: The percentage of requests that meet each fault. Which ones do follows from the run's
                          seed.
                        type: object
                        x-kubernetes-validations:
                        - message: the percentages must add up to at most 100
                          rule: self.rateLimit + self.overload + self.disconnect <= 100
                        properties:
                          rateLimit:
                            description: The percentage that get HTTP 429.
                            maximum: 100
                            minimum: 0
                            type: integer
                            default: 0
                          overload:
                            description: The percentage that get HTTP 503.
                            maximum: 100
                            minimum: 0
                            type: integer
                            default: 0
                          disconnect:
                            description: The percentage whose response breaks off half-way.
                            maximum: 100
                            minimum: 0
                            type: integer
                            default: 0
                  keySecretRef:
                    description: Selects the API key from a Secret in the run's namespace. Only the proctor's container receives
                      the key.
                    required:
                    - name
                    - key
                    type: object
                    properties:
                      name:
                        description: The name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key within the Secret whose value is the API key.
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                  keyHeader:
                    description: The HTTP header that carries the API key. The default is `Authorization` for OpenAI, `x-api-key`
                      for Anthropic and `x-goog-api-key` for Gemini.
                    enum:
                    - Authorization
                    - x-api-key
                    - api-key
                    - x-goog-api-key
                    type: string
                  prices:
                    description: The model's prices, in US dollars per million tokens. Without prices, no cost is recorded.
                    required:
                    - input
                    - output
                    type: object
                    properties:
                      input:
                        description: The price of input tokens that are neither read from the cache nor written to it.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      output:
                        description: The price of output tokens, including reasoning tokens.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      cachedInput:
                        description: The price of input tokens that are read from the cache. The default is the `input` price.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      cacheWrite:
                        description: The price of input tokens that are written to the cache. The default is the `input` price.
                          One price covers every cache lifetime.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      providerToolCall:
                        description: The price in dollars of one call to a tool that the provider runs, such as 0.01 for a
                          web search. If the other prices are set and this one is not, requests for such tools are rejected.
                          One price covers all such tools, so give the highest.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                  serving:
                    description: Notes on how the model is served, such as the engine, quantisation and GPUs, which the endpoint
                      does not report. They appear on the result card, and `aosctl compare` lists those in which two runs
                      differ.
                    maxProperties: 32
                    type: object
                    additionalProperties:
                      maxLength: 256
                      type: string
                  maxConcurrentRequests:
                    description: The maximum number of requests in flight across the whole run. It is divided by the number
                      of parallel trials, and by the most tasks that any stream runs at once. Every task gets that share in
                      both settings, and a managing agent gets its tasks' shares together. Parallelism is lowered until each
                      task has one request, and a limit too low for one stream is rejected.
                    maximum: 100000
                    minimum: 1
                    type: integer
                  maxLostPercent:
                    description: The percentage of a task's or a trial's time that may be lost to rate limits (HTTP 429) and
                      outages. If more is lost, the outcome is ModelError.
                    maximum: 100
                    minimum: 0
                    type: integer
                    default: 10
              budget:
                description: Limits on what the run may spend on the model. Every field except `perTask` can be changed while
                  the run is in progress.
                type: object
                properties:
                  usd:
                    description: The total cost in US dollars, including the judge's, at which the run is suspended. Raise
                      it to resume the run. Trials that were interrupted then start again.
                    maximum: 1000000000
                    minimum: 0
                    type: number
                  campaignUsd:
                    description: The total cost in US dollars, over all runs in the namespace with this run's label aos-operator.dev/campaign,
                      at which all of them are suspended. It includes runs that have ended or were deleted, and holds for
                      runs that do not state it. If unfinished runs state different caps, the lowest holds, and if none states
                      one, that of the last run to end with one. Raise it in every unfinished run that states it to resume
                      the campaign.
                    maximum: 1000000000
                    minimum: 0
                    type: number
                  perTask:
                    description: 'Limits for each task, which are the same alone and in a stream. Once a task has reached
                      any of them, its next request ends the task as BudgetExhausted. Under the Agent policy, a stream''s
                      tasks pool their limits. With `delivery: Messages`, only the tasks of one turn do.'
                    type: object
                    properties:
                      usd:
                        description: The maximum cost in US dollars, calculated from `model.prices`.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      tokens:
                        description: The maximum number of input and output tokens, including cached tokens.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                      turns:
                        description: The maximum number of turns. A turn is a request that the model answered.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                  perTrial:
                    description: Limits for each trial. Once a trial has reached any of them, its next request ends the trial
                      as BudgetExhausted. In a run that measures a delta, they must let each task in a stream use as much
                      as it may use alone.
                    type: object
                    properties:
                      usd:
                        description: The maximum cost in US dollars, calculated from `model.prices`.
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      tokens:
                        description: The maximum number of input and output tokens, including cached tokens.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
                      turns:
                        description: The maximum number of turns. A turn is a request that the model answered.
                        maximum: 9007199254740991
                        minimum: 1
                        type: integer
              machine:
                description: The CPU and memory that a workload's tasks share. In a replay they are its client's, and the
                  default is 1 and 1Gi, or as much more memory as its conversations need at once.
                type: object
                properties:
                  cpu:
                    description: The machine's CPU, such as 2, 0.5 or 500m. The default is what the suite's own workloads
                      ask for, or else 4.
                    allOf:
                    - exclusiveMinimum: true
                      minimum: 0
                    maximum: 4096
                    minimum: 0.01
                    pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The machine's memory. The default is what the suite's own workloads ask for, or else 8Gi.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  storage:
                    description: How much one sandbox may write to disk before its tasks end as OutOfDisk. The default is
                      20Gi, or what the task asks for if that is more. The space is reserved on the node only if you set this
                      field.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: How tasks share the machine. `Quota` gives each task its own pod under one ResourceQuota,
                      so each task reserves part of the machine. `Pod` gives each task its own container in one pod, where
                      they compete for cores and memory; it needs Kubernetes 1.34. `Container` runs all tasks in one container,
                      where they also share files. The default is `Container` for a suite that defines its own workloads,
                      and `Quota` otherwise.
                    enum:
                    - Quota
                    - Container
                    - Pod
                    type: string
                  image:
                    description: The image of a Container machine, which is also used in isolated trials. By default all of
                      a workload's tasks must name the same image, and that image is used. On a Pod machine it is the image
                      of the manager of policy `Agent`, and the default is the chart's sandbox image.
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  memoryOverrun:
                    description: What happens when the tasks use more memory than the machine has. `Forfeit` stops the trial
                      at the first sample over the limit, and grades the tasks that had finished. `Kill` leaves it to the
                      kernel's OOM killer, which ends the whole container of the largest process. The default is `Forfeit`,
                      but a Quota machine always uses `Kill`. Under `Forfeit` the real limit is 50% higher, and at least 256
                      MiB higher, and a kernel kill there also counts as an overrun.
                    enum:
                    - Forfeit
                    - Kill
                    type: string
                  prewarmedPods:
                    description: How many pods a Quota stream may start and set up for waiting tasks while its machine or
                      its slots are full. These pods use capacity on the cluster, but no agent runs in them. The default is
                      4. Raise it if tasks are shorter than their start-up. If any run's admitted task lacks cluster capacity
                      for 3 s, all pre-warmed pods are deleted until it is scheduled.
                    maximum: 100
                    minimum: 0
                    type: integer
                default: {}
              workloads:
                description: The workloads to run as streams. The default is the suite's own workloads. If it has none, the
                  default is one workload named default, with every task and Normal arrivals.
                items:
                  description: A set of tasks, the time at which each is released, and a time limit.
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: The workload's name, which must be unique within the run.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    tier:
                      description: The tier under which the workload's results are grouped. The default is the workload's
                        name.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    tasks:
                      description: The ids of the tasks in order of release, each listed at most once. The default is the
                        tasks in `arrivals.schedule`, or else every selected task.
                      items:
                        maxLength: 200
                        minLength: 1
                        pattern: ^[^\x00-\x1f\x7f]*$
                        type: string
                      maxItems: 5000
                      minItems: 1
                      type: array
                    arrivals:
                      description: When the tasks are released. Random times depend only on the seed, the workload's name
                        and the attempt, so every policy gets the same times.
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
                          description: How the release times are chosen. `Normal` and `Poisson` release the first task at
                            once, and the others in order after random gaps. `Burst` releases all tasks at once. `Schedule`
                            takes the times from `schedule`. With `External`, you create the TaskArrivals yourself. That allows
                            one workload, policy and attempt, and the isolated trials follow the stream, for the tasks that
                            arrived.
                          enum:
                          - Normal
                          - Poisson
                          - Burst
                          - Schedule
                          - External
                          type: string
                          default: Normal
                        mean:
                          description: The mean gap between releases, for `Normal` and `Poisson`. The default is 60s.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        stddev:
                          description: The standard deviation of the gap, for `Normal`. A negative gap counts as 0. The default
                            is half the mean.
                          maxLength: 24
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 15m or 1h30m, at most 72h
                            rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h')
                        schedule:
                          description: The tasks and their release times, for `Schedule`.
                          items:
                            description: A task and its release time.
                            required:
                            - task
                            - after
                            type: object
                            properties:
                              task:
                                description: The id of the task.
                                maxLength: 200
                                minLength: 1
                                pattern: ^[^\x00-\x1f\x7f]*$
                                type: string
                              after:
                                description: When the task is released, measured from the start of the trial's clock.
                                maxLength: 24
                                pattern: ^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$
                                type: string
                          maxItems: 5000
                          minItems: 1
                          type: array
                      default:
                        process: Normal
                    timeLimit:
                      description: The time on the trial's clock at which every process is stopped and the work so far is
                        graded. It must be later than the last release. The default is 150m, or the last release time plus
                        the longest time that a task may take alone, if that is more. In a replay it is 72h.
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
                description: The scheduling policies to measure. Each workload runs under each policy. With an empty list,
                  only isolated trials run.
                items:
                  description: A scheduling policy, which decides when a waiting task starts.
                  required:
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: 'kind: Custom needs source; write it here, or give a name and pass --policy NAME.py'
                    rule: has(self.source) || self.kind != 'Custom'
                  - message: 'source, params and image apply only to kind: Custom'
                    rule: '!has(self.source) && !has(self.params) && !has(self.image) || self.kind == ''Custom'''
                  - message: 'slots applies only to kind: Fixed'
                    rule: '!has(self.slots) || self.kind == ''Fixed'''
                  - message: 'delivery applies only to kind: Agent'
                    rule: '!has(self.delivery) || self.kind == ''Agent'''
                  - message: 'tools are the dispatcher''s, and delivery: Messages has none'
                    rule: '!has(self.tools) || !has(self.delivery) || self.delivery != ''Messages'''
                  - message: 'prompt and tools apply only to kind: Agent'
                    rule: '!has(self.prompt) && !has(self.tools) || self.kind == ''Agent'''
                  properties:
                    kind:
                      description: The kind of policy. `Sequential` runs one task at a time, `Fixed` runs up to `slots` tasks
                        at once, and `Unbounded` starts each task as soon as it is released. These three start the oldest
                        task first, and on a Quota machine they wait until it fits. `Adaptive` starts tasks while the machine
                        has spare capacity, judged by reservations on a Quota machine and by measured use on the others. With
                        `Agent`, one agent manages the stream and claims tasks over MCP. `Custom` asks your own `source`.
                      enum:
                      - Sequential
                      - Fixed
                      - Unbounded
                      - Adaptive
                      - Agent
                      - Custom
                      type: string
                    slots:
                      description: How many tasks may run at once, for kind `Fixed`. The default is 2.
                      maximum: 1000
                      minimum: 1
                      type: integer
                    name:
                      description: The policy's name in results, which must be unique within the run. The default is derived
                        from the kind, such as sequential, fixed-2 or unbounded.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                    prompt:
                      description: Text that is added to the managing agent's prompt, for kind `Agent`. The built-in prompt
                        suggests no strategy.
                      maxLength: 32768
                      minLength: 1
                      type: string
                    tools:
                      description: Tools that the managing agent gets in addition to AOS-Bench's five, for kind `Agent`. Each
                        one makes the result less comparable with the paper's.
                      items:
                        description: Optional tools that the dispatcher can offer besides AOS-Bench's five.
                        enum:
                        - todo_peek
                        - todo_claim
                        - todo_return
                        - machine_status
                        type: string
                      maxItems: 4
                      type: array
                    delivery:
                      description: 'How tasks reach the agent, for kind `Agent`. With `Dispatcher`, the default, it claims
                        them over MCP. With `Messages`, each is sent to its one session as a user''s message, and the policy''s
                        default name is agent-messages. That needs `sharing: Container` and an agent that speaks the Agent
                        Client Protocol.'
                      enum:
                      - Dispatcher
                      - Messages
                      type: string
                    source:
                      description: Python that defines `pick(view)`, for kind `Custom`. It returns the id of a waiting task
                        to start now, or None. The option `--policy FILE` fills it in. Results show it, so it must hold no
                        secret.
                      maxLength: 65536
                      minLength: 1
                      type: string
                    params:
                      description: 'What `source` finds in `view.params`: any JSON, up to 16 KiB. As Kubernetes stores it,
                        1.0 becomes 1, and a null field is left out.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: The image in which `source` runs, if it needs more than the standard library of Python
                        3.11. It must have `python3`, version 3.9 or later, which runs as user 65532. The simulator uses your
                        own Python.
                      maxLength: 512
                      minLength: 1
                      pattern: ^\S*$
                      type: string
                maxItems: 16
                type: array
                default:
                - kind: Fixed
                  slots: 2
              isolated:
                description: Settings for the isolated trials, which run each task alone once per attempt. They are the baseline
                  with which streams are compared.
                type: object
                properties:
                  enabled:
                    description: Whether to run isolated trials. Without them the run has a stream score but no delta.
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
                    description: Another run in this namespace whose isolated trials are reused instead of being run again.
                      If it has not ended, this run waits for it. Any trials that it lacks are run. It may have been deleted,
                      but this run fails if it does not exist within 30 s. The agent, model, machine, grading, network mode,
                      limits and shared tasks must match, as must the `seed` if the agent has a `pause`.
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
                    description: Where the grader runs. `InPlace` grades in the agent's own container. `Separate` grades in
                      a new pod, into which only the artifacts are copied. By default each task's own setting applies, or
                      `InPlace` if it has none.
                    enum:
                    - InPlace
                    - Separate
                    type: string
                  pristine:
                    description: When an `InPlace` grader runs in a pristine container of the same pod, which has the agent's
                      work but the image's own tools. The default, `WhenNeeded`, does so if the agent left a process or touched
                      those tools. With `Never`, an agent that is root can forge its grade.
                    enum:
                    - WhenNeeded
                    - Always
                    - Never
                    type: string
                  rewardKey:
                    description: The key in reward.json whose value is the reward. The default is `reward`, or the file's
                      only key.
                    maxLength: 200
                    minLength: 1
                    type: string
                  artifacts:
                    description: Files and folders to store from every task, in addition to the task's own artifacts. A relative
                      path starts at the task's working directory. No artifact keeps its owner. Links that stay inside an
                      artifact are kept, and the others are dropped, which the task's message says. A declared path that is
                      itself a link is followed, unless it leads to a file for a separate grader's script.
                    items:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[^\x00\n]*$
                      type: string
                    maxItems: 64
                    type: array
                  env:
                    description: Environment variables for graders. They also supply the values of ${NAME} references in a
                      task's own variables. Those may be written ${NAME:-default}. Nothing is inherited from the operator's
                      environment or yours.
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
                    description: Secrets and ConfigMaps that supply more variables like those in `env`. If a name appears
                      in both places, `env` wins. An image's entrypoint never gets these values.
                    items:
                      description: A Secret or a ConfigMap. Each of its keys becomes an environment variable.
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of secretRef and configMapRef
                        rule: has(self.secretRef) != has(self.configMapRef)
                      properties:
                        secretRef:
                          description: A Secret in the run's namespace.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: The name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                        configMapRef:
                          description: A ConfigMap in the run's namespace.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: The name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                    maxItems: 16
                    type: array
                  judge:
                    description: The vision model that answers the questions of `judge` checks. A failed request is tried
                      up to 7 times (twice for 401 or 404), with waits that double from 1 s or follow `Retry-After`, until
                      a grading has lost 5 minutes. The grader's timeout is extended by 15 minutes to allow for that.
                    required:
                    - name
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: 'a judge speaks OpenAI or Anthropic; for a Gemini model, give Google''s URL that ends in /v1beta/openai,
                        with api: OpenAI'
                      rule: self.api != 'Gemini'
                    properties:
                      name:
                        description: The name by which the endpoint knows the model.
                        maxLength: 256
                        pattern: ^[^\x00-\x1f\x7f]+$
                        type: string
                      api:
                        description: The API that the endpoint speaks. Use `OpenAI` for Chat Completions and Responses, and
                          `Anthropic` for Messages.
                        enum:
                        - OpenAI
                        - Anthropic
                        - Gemini
                        type: string
                        default: OpenAI
                      url:
                        description: The endpoint's base URL, in the form that the API's official client takes.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be a base URL such as http://vllm:8000/v1, with no password and no query
                          rule: self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')
                      keySecretRef:
                        description: Selects the API key from a Secret in the run's namespace. Only the proctor's container
                          receives the key.
                        required:
                        - name
                        - key
                        type: object
                        properties:
                          name:
                            description: The name of the Secret.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret whose value is the API key.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                      prices:
                        description: The judge's prices, in US dollars per million tokens. Without prices, no cost is recorded.
                          A response with no token counts is charged to `budget.usd` at 1,400 tokens an image and one token
                          per four characters.
                        required:
                        - input
                        - output
                        type: object
                        properties:
                          input:
                            description: The price of input tokens, whether or not they are cached.
                            maximum: 1000000000
                            minimum: 0
                            type: number
                          output:
                            description: The price of output tokens, including reasoning tokens.
                            maximum: 1000000000
                            minimum: 0
                            type: number
                  outputsFrom:
                    description: An earlier run whose stored artifacts are graded again, in which case no agent runs. `aosctl
                      regrade` sets this field.
                    required:
                    - name
                    - uid
                    type: object
                    properties:
                      name:
                        description: The name of the earlier run.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                          rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                      uid:
                        description: The `metadata.uid` of the earlier run.
                        maxLength: 36
                        pattern: ^[-0-9a-f]{36}$
                        type: string
                default:
                  artifacts: []
                  env: {}
                  envFrom: []
              scoring:
                description: Which tasks count towards the scores.
                type: object
                properties:
                  exclude:
                    description: Globs that match the ids of tasks to exclude from both the isolated and the stream scores.
                      These tasks still run, so they still load the machine.
                    items:
                      maxLength: 200
                      minLength: 1
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    maxItems: 1000
                    type: array
                default:
                  exclude: []
              preflight:
                description: Whether to prove the tasks with their reference solutions before the first trial. A task that
                  cannot be passed here is left out of both settings, and the run fails if that is more than half of them.
                  The default is true in a run with a model. A retry or a regrade leaves out what the earlier run did.
                type: boolean
              network:
                description: What a sandbox's pod may connect to. It takes effect only if the cluster enforces NetworkPolicies,
                  which the run's NetworkEnforced condition reports.
                type: object
                x-kubernetes-validations:
                - message: allow needs mode AllowList or Public
                  rule: self.mode != 'ModelOnly' || !has(self.allow) || size(self.allow) == 0
                - message: mode AllowList needs allow; for nothing but the model, use ModelOnly
                  rule: self.mode != 'AllowList' || has(self.allow) && size(self.allow) > 0
                properties:
                  mode:
                    description: How much of the network is open. `ModelOnly` allows only the model and the judge. `AllowList`
                      also allows the destinations in `allow`. `Public` also allows every public address, unless a task's
                      own network settings restrict it. It opens DNS, and IPv6 only if pods have no IPv4. In the other modes,
                      DNS is open only if `allow` has a range, a namespace or a headless Service.
                    enum:
                    - ModelOnly
                    - AllowList
                    - Public
                    type: string
                    default: Public
                  allow:
                    description: Additional destinations to allow. They may have private addresses.
                    items:
                      description: A host, a range of addresses, or a set of pods. Give exactly one of `host`, `cidr` and
                        `namespace`.
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of host, cidr and namespace
                        rule: '[has(self.host), has(self.cidr), has(self.__namespace__)].exists_one(given, given)'
                      - message: podLabels needs namespace
                        rule: '!has(self.podLabels) || size(self.podLabels) == 0 || has(self.__namespace__)'
                      properties:
                        host:
                          description: A DNS name, or a Service written as NAME or NAME.NAMESPACE.svc. Wildcards are not supported.
                            The operator resolves it into the pod's /etc/hosts, so for a host whose addresses change within
                            hours, use `cidr` or `Public`. A Service is matched by its selector. If it has none, allow its
                            namespace or address range.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        cidr:
                          description: A range of addresses, such as 10.1.0.0/16. If a private range is only part of a wider
                            range given here, the private range stays blocked.
                          maxLength: 49
                          pattern: ^[0-9a-fA-F:.]+/[0-9]{1,3}$
                          type: string
                        namespace:
                          description: A namespace whose pods may be reached.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        podLabels:
                          description: Labels that narrow `namespace` to the pods that have them.
                          maxProperties: 32
                          type: object
                          additionalProperties:
                            maxLength: 63
                            type: string
                        ports:
                          description: The TCP ports that may be reached. By default all ports are allowed.
                          items:
                            maximum: 65535
                            minimum: 1
                            type: integer
                          maxItems: 32
                          type: array
                    maxItems: 64
                    type: array
                  requireEnforcement:
                    description: Whether an agent starts only after its pod's NetworkPolicy has been observed to be enforced.
                      The default is true for every agent except `reference` and `noop`. Set it to false to accept an open
                      network, which the results then state. The Helm chart can forbid that.
                    type: boolean
                default:
                  mode: Public
                  allow: []
              pod:
                description: Settings that are added to every sandbox's pod.
                type: object
                properties:
                  nodeSelector:
                    description: Labels that the pod's node must have. Keep a run on one type of node, because a node's speed
                      affects the score.
                    maxProperties: 32
                    type: object
                    additionalProperties:
                      maxLength: 63
                      type: string
                  tolerations:
                    description: The taints that the pod tolerates.
                    items:
                      description: A taint that the pods tolerate, written as in a pod's own spec.
                      type: object
                      properties:
                        key:
                          description: The key of the taint. By default any key matches.
                          maxLength: 317
                          type: string
                        operator:
                          description: How the taint's value is matched. The default is `Equal`.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: The value that the taint must have, for operator `Equal`.
                          maxLength: 63
                          type: string
                        effect:
                          description: The effect that the taint must have. By default any effect matches.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          description: How long a running pod may stay on a tainted node, for effect `NoExecute`.
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                    maxItems: 32
                    type: array
                  runtimeClassName:
                    description: The RuntimeClass that runs the pod. See the support matrix for the runtimes that have been
                      tested. Its overhead is not taken from the tasks' resources.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  imagePullSecrets:
                    description: The Secrets that are used to pull the images of the tasks and the agent.
                    items:
                      description: An object in the run's namespace.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The name of the object.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                    maxItems: 16
                    type: array
                  annotations:
                    description: Annotations for your own tools, such as cost reports. Those that Kubernetes or common add-ons
                      act on are rejected.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: may not be those of Kubernetes, a runtime, a network plugin, a mesh, an autoscaler or a vault
                      rule: self.all(name, !name.matches('(^|[.])(kubernetes|k8s|cncf|openshift|istio|linkerd|kuma|cilium|projectcalico|ovn|karpenter|amazonaws|hashicorp|katacontainers|gvisor|containerd)[./]'))
                    additionalProperties:
                      maxLength: 4096
                      type: string
              keepSandbox:
                description: How long to keep the pod of a trial in which a task did not pass, so that you can inspect it
                  with `kubectl exec`. The pods of a Quota stream, or of a stream that is graded separately, are never kept.
                  A run keeps only its last five pods, and keeps none while one of its trials is waiting for capacity.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h') &&
                    duration(self) > duration('0s')
              attempts:
                description: How many times each trial is repeated. `aosctl plan --pilot` says how many a question needs.
                  A run may have 20,000 trials in all.
                maximum: 10000
                minimum: 1
                type: integer
                default: 1
              parallelism:
                description: How many trials may run at once. It can be changed while the run is in progress.
                maximum: 1000
                minimum: 1
                type: integer
                default: 1
              retries:
                description: How many times a trial, or a separate grader's pod, is started again after an infrastructure
                  fault. A failure of the agent itself is never retried.
                maximum: 10
                minimum: 0
                type: integer
                default: 2
              seed:
                description: The random seed. It determines the release times, the reference agent's pauses, the order of
                  trials and the resampling for confidence intervals.
                maximum: 9007199254740991
                minimum: 0
                type: integer
                default: 0
              retryOf:
                description: An earlier run whose results are all reused, so that only the work without a result is run. `aosctl
                  retry` sets this field.
                required:
                - name
                - uid
                type: object
                properties:
                  name:
                    description: The name of the earlier run.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits, '-', '_' or '.', and begin and end with a letter or digit
                      rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                  uid:
                    description: The `metadata.uid` of the earlier run.
                    maxLength: 36
                    pattern: ^[-0-9a-f]{36}$
                    type: string
              suspend:
                description: If true, no more trials are started. Trials that are already running finish.
                type: boolean
                default: false
              cancel:
                description: If true, the running trials are stopped and the run ends. The results of finished trials remain.
                  Cancelling cannot be undone.
                type: boolean
                x-kubernetes-validations:
                - message: a run that was cancelled cannot go on; see `aosctl retry`
                  rule: self || !oldSelf
                default: false
              ttlAfterFinished:
                description: How long after the run has ended its object is deleted. Its results remain in the store.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 15m or 1h30m, at most 72h and more than 0s
                  rule: self.matches('^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$') && duration(self) <= duration('72h') &&
                    duration(self) > duration('0s')
                - message: must be at least 10s, so that whoever follows the run sees it end
                  rule: duration(self) >= duration('10s')
          status:
            description: The run's progress and results, which the operator writes.
            type: object
            properties:
              phase:
                description: The state of the run. `Succeeded` means that the measurement is complete, whatever the agent
                  scored. `Suspended` means that `spec.suspend` is set, `budget.usd` or the campaign's `budget.campaignUsd`
                  is spent, or the budget is invalid.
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
                description: What the run is waiting for, or how it ended.
                type: string
              conditions:
                description: The run's conditions. Complete and Failed mean what they do on a Job, and a cancelled run is
                  Failed. Waiting is true while something blocks the run or one of its trials. PodsAccepted reports a dry
                  run of each distinct kind of pod. NetworkEnforced reports whether each pod was restricted by its NetworkPolicy.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              startTime:
                description: When the operator started to process the run.
                format: date-time
                type: string
              completionTime:
                description: When the run ended.
                format: date-time
                type: string
              suiteDigest:
                description: The digest of the suite's content.
                type: string
              suiteCommit:
                description: The commit that `suite.git` resolved to when the run started.
                type: string
              machine:
                description: The machine, with the defaults filled in for its size, storage, sharing and memory overrun. A
                  task may ask for more than the default storage.
                type: object
                properties:
                  cpu:
                    description: The machine's CPU, such as 2, 0.5 or 500m. The default is what the suite's own workloads
                      ask for, or else 4.
                    allOf:
                    - exclusiveMinimum: true
                      minimum: 0
                    maximum: 4096
                    minimum: 0.01
                    pattern: ^[0-9]{1,15}([.][0-9]{1,9})?m?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The machine's memory. The default is what the suite's own workloads ask for, or else 8Gi.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  storage:
                    description: How much one sandbox may write to disk before its tasks end as OutOfDisk. The default is
                      20Gi, or what the task asks for if that is more. The space is reserved on the node only if you set this
                      field.
                    maxLength: 28
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a quantity such as 512Mi or 8Gi, from 16Mi to 64Ti
                      rule: string(self).matches('^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$') && [quantity(string(self))].all(q,
                        q.compareTo(quantity('16Mi')) >= 0 && q.compareTo(quantity('64Ti')) <= 0)
                  sharing:
                    description: How tasks share the machine. `Quota` gives each task its own pod under one ResourceQuota,
                      so each task reserves part of the machine. `Pod` gives each task its own container in one pod, where
                      they compete for cores and memory; it needs Kubernetes 1.34. `Container` runs all tasks in one container,
                      where they also share files. The default is `Container` for a suite that defines its own workloads,
                      and `Quota` otherwise.
                    enum:
                    - Quota
                    - Container
                    - Pod
                    type: string
                  image:
                    description: The image of a Container machine, which is also used in isolated trials. By default all of
                      a workload's tasks must name the same image, and that image is used. On a Pod machine it is the image
                      of the manager of policy `Agent`, and the default is the chart's sandbox image.
                    maxLength: 512
                    minLength: 1
                    pattern: ^\S*$
                    type: string
                  memoryOverrun:
                    description: What happens when the tasks use more memory than the machine has. `Forfeit` stops the trial
                      at the first sample over the limit, and grades the tasks that had finished. `Kill` leaves it to the
                      kernel's OOM killer, which ends the whole container of the largest process. The default is `Forfeit`,
                      but a Quota machine always uses `Kill`. Under `Forfeit` the real limit is 50% higher, and at least 256
                      MiB higher, and a kernel kill there also counts as an overrun.
                    enum:
                    - Forfeit
                    - Kill
                    type: string
                  prewarmedPods:
                    description: How many pods a Quota stream may start and set up for waiting tasks while its machine or
                      its slots are full. These pods use capacity on the cluster, but no agent runs in them. The default is
                      4. Raise it if tasks are shorter than their start-up. If any run's admitted task lacks cluster capacity
                      for 3 s, all pre-warmed pods are deleted until it is scheduled.
                    maximum: 100
                    minimum: 0
                    type: integer
              agentVersion:
                description: The version that the agent's program reported.
                type: string
              modelName:
                description: The model's name. That of the scripted model always says `scripted`.
                type: string
              scripted:
                description: True if the model is scripted, so that the results say nothing about any model.
                type: boolean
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
              preflight:
                description: What the preflight has found so far. It is absent if the run has no preflight.
                required:
                - tasks
                - proven
                - unproven
                - leftOut
                - trialsRun
                type: object
                properties:
                  tasks:
                    description: The number of tasks to prove, which are those that count towards the scores.
                    type: integer
                  proven:
                    description: The number of tasks whose reference solution earns the full reward here.
                    type: integer
                  unproven:
                    description: The number of tasks that run without a proof, for example because they have no solution.
                    type: integer
                  leftOut:
                    description: The number of tasks that cannot be passed here. They are not run, and count in neither score.
                    type: integer
                  unprovenTasks:
                    description: The first 20 unproven tasks. The report lists all of them.
                    items:
                      description: A task that the preflight did not prove.
                      required:
                      - task
                      - reason
                      type: object
                      properties:
                        task:
                          description: The id of the task.
                          type: string
                        reason:
                          description: What the preflight found.
                          type: string
                        fix:
                          description: What to change so that the task can be passed.
                          type: string
                    type: array
                  leftOutTasks:
                    description: The first 20 tasks that are left out. The report lists all of them.
                    items:
                      description: A task that the preflight did not prove.
                      required:
                      - task
                      - reason
                      type: object
                      properties:
                        task:
                          description: The id of the task.
                          type: string
                        reason:
                          description: What the preflight found.
                          type: string
                        fix:
                          description: What to change so that the task can be passed.
                          type: string
                    type: array
                  trialsRun:
                    description: The number of trials that the preflight ran. It is 0 if the store already had every proof.
                    type: integer
                  costUsd:
                    description: What the judge cost in those trials. It is charged to `budget.usd`, and is not in `model.costUsd`.
                    type: number
              progress:
                description: How much of the run is done.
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
                    description: The number of trials in the run. With External arrivals, it grows after the stream has ended.
                    type: integer
                  trialsRunning:
                    description: The number of trials that have started and not finished. Trials that only have pre-warmed
                      pods are not counted.
                    type: integer
                  trialsFinished:
                    description: The number of trials that have finished, including lost trials.
                    type: integer
                  trialsLost:
                    description: The number of trials that gave no result because the infrastructure failed on every try.
                    type: integer
                  trialsCancelled:
                    description: The number of trials that were running when the run was cancelled. They count as finished.
                    type: integer
                    default: 0
                  tasks:
                    description: The number of task arrivals in all trials.
                    type: integer
                  tasksFinished:
                    description: The number of task arrivals that have a result.
                    type: integer
              results:
                description: The results, with one row per tier and policy. They cover only the trials that have finished.
                  Intervals are added once every trial has finished, so a cancelled run has none.
                items:
                  description: The results of one tier under one policy. Scores and rates are in points from 0 to 100. They
                    are averaged within each workload, and then across workloads with equal weight. A figure that was not
                    measured is absent. In a replay, the scores are MLPerf's accuracy check, in which a conversation weighs
                    as much as its scored turns, and there are no pass rates or figures of the machine.
                  required:
                  - tier
                  type: object
                  properties:
                    tier:
                      description: The tier of the workloads in this row.
                      type: string
                    policy:
                      description: The name of the policy. It is absent if the run has only isolated trials.
                      type: string
                    isolatedScore:
                      description: The mean reward of the tasks when each runs alone.
                      type: number
                    streamScore:
                      description: The mean reward of the same tasks in the stream.
                      type: number
                    delta:
                      description: The stream score minus the isolated score.
                      type: number
                    deltaParts:
                      description: The delta, broken down by cause. Losses are negative, and the parts add up to `delta`.
                      required:
                      - neverStarted
                      - cutOff
                      - outOfMemory
                      - finishedWorse
                      - finishedBetter
                      type: object
                      properties:
                        neverStarted:
                          description: The points lost on tasks that the agent never started.
                          type: number
                        cutOff:
                          description: The points lost on tasks that a time limit stopped.
                          type: number
                        startUp:
                          description: The points lost on tasks that would have had as much time as they took alone, if start-up
                            had not used time on the stream's clock.
                          type: number
                          default: 0.0
                        budget:
                          description: The points lost on tasks that a budget stopped or prevented from starting.
                          type: number
                          default: 0.0
                        outOfMemory:
                          description: The points lost on tasks that ended as OutOfMemory.
                          type: number
                        finishedWorse:
                          description: The points lost on all other tasks.
                          type: number
                        finishedBetter:
                          description: The points gained on tasks that scored higher in the stream than alone.
                          type: number
                    intervals:
                      description: The 95% confidence intervals, each given as its lower and upper bound. An interval is absent
                        if its figure did not vary.
                      type: object
                      properties:
                        basis:
                          description: 'The unit that was resampled: workloads, streams or tasks, or profiles in a simulation.'
                          type: string
                        isolatedScore:
                          description: The interval of `isolatedScore`.
                          items:
                            type: number
                          type: array
                        streamScore:
                          description: The interval of `streamScore`.
                          items:
                            type: number
                          type: array
                        delta:
                          description: The interval of `delta`.
                          items:
                            type: number
                          type: array
                        note:
                          description: Why there are no intervals, if there are none.
                          type: string
                    throughput:
                      description: The reward per second in the stream, divided by the reward per second of the same tasks
                        run alone, one after another.
                      type: number
                    isolatedPassRate:
                      description: The percentage of tasks that earned the full reward alone.
                      type: number
                    streamPassRate:
                      description: The percentage of tasks that earned the full reward in the stream.
                      type: number
                    neverStartedPercent:
                      description: The percentage of the stream's tasks that the agent never started.
                      type: number
                    cpuWhileWaitingPercent:
                      description: The median CPU use, as a percentage of the machine's cores, over the seconds in which a
                        task was waiting.
                      type: number
                    idleCoreSeconds:
                      description: The core-seconds that went unused while tasks were waiting, averaged over the streams.
                      type: number
                    startUpSeconds:
                      description: The time from each task's admission until its agent started, summed over a stream's tasks
                        and averaged over the streams.
                      type: number
                    scored:
                      description: The number of pairs that count towards the scores. A pair is one task and attempt, with
                        its isolated result and its stream result.
                      type: integer
                      default: 0
                    leftOut:
                      description: The number of pairs that were excluded from both scores because the infrastructure failed,
                        either alone or in the stream.
                      type: integer
                      default: 0
                    excluded:
                      description: The number of pairs that `scoring.exclude` excluded from both scores.
                      type: integer
                      default: 0
                    graderErrors:
                      description: The number of grades that count as 0 because the grader gave no reward and was not shown
                        to be broken.
                      type: integer
                      default: 0
                    unconfirmedGrades:
                      description: The number of rewards that were given in the agent's own sandbox, where it could have swayed
                        the grader, because the task cannot be graded in a pristine container or `grading.pristine` is `Never`.
                      type: integer
                    rejectedGrades:
                      description: The number of tasks whose grader gave more in the agent's own sandbox than in a pristine
                        container, and whose lower grade counts.
                      type: integer
                    promptDigest:
                      description: The digest of the prompt that the agent got under this policy, not including the tasks'
                        instructions.
                      type: string
                    tools:
                      description: The extra tools that the managing agent had, if the policy gave it any.
                      items:
                        type: string
                      type: array
                type: array
              sweep:
                description: A replay's throughput and latency, with one point for the isolated trials and one per tier and
                  policy. They cover only the trials that have finished.
                items:
                  description: How a model server did in a replay at one concurrency, over all attempts. The figures follow
                    MLPerf's definitions and are not an MLPerf result. They cover the turns that were sent before a slot first
                    found no conversation left, with the server's own token counts. A figure that is not known is absent.
                  required:
                  - concurrency
                  - windowSeconds
                  - turnsMeasured
                  - turnsSent
                  - turnsFailed
                  - turnsUnsent
                  type: object
                  properties:
                    tier:
                      description: The tier of the workloads. It is absent for the isolated trials, which are the unloaded
                        baseline.
                      type: string
                    policy:
                      description: The name of the policy. It is absent for the isolated trials.
                      type: string
                    concurrency:
                      description: The number of conversations that were active at once, including those in a tool's delay.
                      type: integer
                    caveats:
                      description: 'Why the point may mislead. `ClientSaturated`: the client was at least 90% busy, so the
                        figures are the client''s and not the server''s. `FailedTurns`: some turns failed or were never sent.
                        `NoTokenCounts`: the server did not count every turn''s tokens. `ShortWindow`: the window holds under
                        half of the turns that were sent, so raise `agent.replay.conversations`.'
                      items:
                        enum:
                        - ClientSaturated
                        - FailedTurns
                        - NoTokenCounts
                        - ShortWindow
                        type: string
                      type: array
                    systemTps:
                      description: 'MLPerf''s `system_tps`: the output tokens divided by `windowSeconds`. It is absent if
                        any measured turn has no token counts.'
                      type: number
                    e2eAvgInteractivity:
                      description: 'MLPerf''s `e2e_avg_interactivity`: the output tokens divided by the sum of their turns''
                        latencies.'
                      type: number
                    tpsPerUser:
                      description: 'MLPerf''s `tps_per_user`: 1 divided by the 90th percentile of the time per output token.'
                      type: number
                    timeToFirstToken:
                      description: The seconds from sending a request until its first text, reasoning or tool call.
                      required:
                      - p50
                      - p90
                      - p99
                      type: object
                      properties:
                        p50:
                          description: The median.
                          type: number
                        p90:
                          description: The 90th percentile.
                          type: number
                        p99:
                          description: The 99th percentile.
                          type: number
                    timePerOutputToken:
                      description: The seconds for each output token after the first.
                      required:
                      - p50
                      - p90
                      - p99
                      type: object
                      properties:
                        p50:
                          description: The median.
                          type: number
                        p90:
                          description: The 90th percentile.
                          type: number
                        p99:
                          description: The 99th percentile.
                          type: number
                    latency:
                      description: The seconds from sending a request until the end of its answer.
                      required:
                      - p50
                      - p90
                      - p99
                      type: object
                      properties:
                        p50:
                          description: The median.
                          type: number
                        p90:
                          description: The 90th percentile.
                          type: number
                        p99:
                          description: The 99th percentile.
                          type: number
                    cacheReusePercent:
                      description: The cached tokens as a percentage of the input tokens, in the turns that have a count of
                        them.
                      type: number
                    clientBusyPercent:
                      description: The percentage of `windowSeconds` in which the client's one thread ran, or was behind for
                        want of a core.
                      type: number
                    windowSeconds:
                      description: The time from the first conversation's start to the end of the last turn that the window
                        holds, summed over the trials.
                      type: number
                    inputTokens:
                      description: The input tokens of the measured turns, including cached tokens.
                      type: integer
                    outputTokens:
                      description: The output tokens of the measured turns.
                      type: integer
                    turnsMeasured:
                      description: The number of turns that were sent in the window and answered.
                      type: integer
                    turnsSent:
                      description: The number of turns that were sent, in the window or after it.
                      type: integer
                    turnsFailed:
                      description: The number of those that failed or were cut short.
                      type: integer
                    turnsUnsent:
                      description: The number of turns that were never sent, because their conversation had failed or met
                        a limit.
                      type: integer
                    turnsWithoutUsage:
                      description: The number of measured turns that have no token counts.
                      type: integer
                      default: 0
                    turnsWithoutCacheCount:
                      description: The number of measured turns that have no count of cached tokens.
                      type: integer
                      default: 0
                type: array
              columns:
                description: The first rows of `results`, formatted as text for `kubectl get`. Programs should read `results`
                  instead.
                required:
                - trials
                - policy
                - isolated
                - stream
                - delta
                type: object
                properties:
                  trials:
                    description: The number of finished trials and the total number of trials.
                    type: string
                  policy:
                    description: The names of the rows that are shown, each written as policy or tier/policy.
                    type: string
                  isolated:
                    description: The isolated scores of those rows.
                    type: string
                  stream:
                    description: The stream scores of those rows.
                    type: string
                  delta:
                    description: The deltas of those rows.
                    type: string
            default: {}
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, because it is used as a label
