kind: acp
command: exec vibe-acp
preset:
  packages: ["pypi:mistral-vibe@3.0.2"]
  # It has an MCP client, but does not offer it in the protocol.
  mcpTransports: []
  skillsFolder: skills
  env:
    VIBE_HOME: ${AOS_AGENT_HOME}
  files:
    config.toml: |
      active_model = "aos"
      bypass_tool_permissions = true
      enable_telemetry = false
      enable_update_checks = false
      enable_auto_update = false
      enable_connectors = false
      experiments.enable = false

      [[providers]]
      name = "aos"
      api_base = "${AOS_MODEL_URL}"
      api_key_env_var = "AOS_MODEL_KEY"
      backend = "generic"

      [[models]]
      name = "${AOS_MODEL_NAME}"
      provider = "aos"
      alias = "aos"
  apis: [{api: OpenAI}]
