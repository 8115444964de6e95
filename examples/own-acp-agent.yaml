# An agent that we do not ship, added by this file alone: Claude Code, through its adapter for the Agent Client
# Protocol. On the embedded cluster, `aosctl run` builds the bundle. The model is scripted, so it costs nothing.
apiVersion: aos-operator.dev/v1alpha1
kind: BenchmarkRun
metadata:
  name: own-acp-agent
spec:
  suite: {builtin: starter}
  agent:
    kind: acp
    command: exec claude-agent-acp
    preset:
      packages: ["npm:@agentclientprotocol/claude-agent-acp@0.117.1"]
      mode: bypassPermissions
      skillsFolder: skills
      env:
        CLAUDE_CONFIG_DIR: ${AOS_AGENT_HOME}
        # Without this it refuses that mode as root.
        IS_SANDBOX: "1"
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
        DISABLE_AUTOUPDATER: "1"
        DISABLE_TELEMETRY: "1"
      files:
        # The provider would run this tool, so the gateway refuses it in a closed network.
        settings.json: '{"permissions": {"deny": ["WebSearch"]}}'
      apis:
        - api: Anthropic
          env:
            ANTHROPIC_BASE_URL: ${AOS_MODEL_URL}
            ANTHROPIC_API_KEY: ${AOS_MODEL_KEY}
            ANTHROPIC_MODEL: ${AOS_MODEL_NAME}
            ANTHROPIC_DEFAULT_HAIKU_MODEL: ${AOS_MODEL_NAME}
            CLAUDE_CODE_SUBAGENT_MODEL: ${AOS_MODEL_NAME}
  model: {scripted: {}}
  machine: {sharing: Container, cpu: 900m, memory: 1536Mi}
  workloads:
    - name: one
      tasks: [log-report]
      timeLimit: 10m
  policies:
    - {kind: Sequential}
    - {kind: Agent}
  isolated: {enabled: false}
