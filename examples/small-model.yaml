# mini-swe-agent on a small model that cannot call tools: the suite tiny, alone and under two policies.
# `aosctl demo --model NAME` runs this file, with its own server's name and URL. For a server of yours, first:
#   aosctl agent build mini-swe-agent
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: demo-model
spec:
  suite: {builtin: tiny}
  agent:
    kind: mini-swe-agent
    image: aos-operator/agent-mini-swe-agent:2.4.6
    env:
      AGENT_CONFIG: |
        agent:
          step_limit: 3
          system_template: You control a Linux shell. Answer each message with one command, and nothing else.
          # Only the task's instruction: the text before it has the time of day, so no two prompts would be alike.
          instance_template: |-
            Write a bash command for this task: {{ task.split("# The task\n\n", 1)[-1] }}
        model:
          model_class: litellm_textbased   # reads the command from the answer's text
          model_kwargs: {temperature: 0, max_tokens: 64}
          # The first code block, or else the whole answer.
          action_regex: '\A(?:.*?```\w*\n)?(.+?)(?:```|\Z)'
          format_error_template: Answer with one command.
          observation_template: |-
            {{ output.output[:300] }}
            {%- if output.returncode == 0 -%}
            The command succeeded. If the task is done, run: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT
            {%- else -%}
            The command failed. Write a corrected command.
            {%- endif %}
  model:
    name: HuggingFaceTB/SmolLM2-1.7B-Instruct
    url: http://llama-server:8080/v1
  machine: {sharing: Container, cpu: "1", memory: 2Gi}
  workloads:
    - name: stream
      arrivals: {process: Normal, mean: 10s}
      timeLimit: 4m
  policies:
    - {kind: Sequential}
    - {kind: Fixed, slots: 2}
  isolated: {timeLimit: 4m}
  parallelism: 1   # trials that ran at once would slow each other down at the one server
