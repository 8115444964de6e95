kind: acp
command: exec copilot --acp --allow-all --disable-builtin-mcps
preset:
  packages: ["npm:@github/copilot@1.0.102"]
  # It passes over a stdio server without a word. It also drops the images that a server returns, so a desktop
  # would be of no use to it.
  mcpTransports: [streamable-http, sse]
  skillsFolder: skills
  env:
    COPILOT_HOME: ${AOS_AGENT_HOME}
    COPILOT_OFFLINE: "true"
    COPILOT_AUTO_UPDATE: "false"
    COPILOT_PROVIDER_BASE_URL: ${AOS_MODEL_URL}
    COPILOT_PROVIDER_API_KEY: ${AOS_MODEL_KEY}
    COPILOT_MODEL: ${AOS_MODEL_NAME}
  apis:
    - {api: OpenAI, env: {COPILOT_PROVIDER_TYPE: openai}}
    - {api: Anthropic, env: {COPILOT_PROVIDER_TYPE: anthropic}}
