kind: acp
command: exec qwen --acp --yolo --auth-type "$QWEN_DEFAULT_AUTH_TYPE"
preset:
  packages: ["npm:@qwen-code/qwen-code@0.24.4"]
  omit:
    - node_modules/@qwen-code/qwen-code/web-shell
    - node_modules/@qwen-code/qwen-code/vendor/ripgrep/*-darwin
    - node_modules/@qwen-code/qwen-code/vendor/ripgrep/*-win32
  skillsFolder: skills
  env:
    QWEN_HOME: ${AOS_AGENT_HOME}
    # Otherwise its first request lacks the MCP servers' tools.
    QWEN_CODE_LEGACY_MCP_BLOCKING: "1"
    # A day, since todo_next is silent for as long as the model asks it to wait.
    QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS: "86400000"
    # It would start a second copy of itself, which holds 200 MB.
    QWEN_CODE_NO_RELAUNCH: "true"
    QWEN_USAGE_STATISTICS_ENABLED: "false"
  files:
    # Follow-up suggestions and automatic memory double its requests. Tool search hides the MCP servers' tools.
    settings.json: |
      {
        "general": {"enableAutoUpdate": false},
        "ui": {"enableFollowupSuggestions": false},
        "memory": {"enableManagedAutoMemory": false},
        "tools": {"toolSearch": {"enabled": false}}
      }
  desktop:
    env:
      QWEN_CODE_SYSTEM_DEFAULTS_PATH: ${AOS_AGENT_HOME}/desktop.json
    files:
      desktop.json: '{"model": {"generationConfig": {"modalities": {"image": true}}}}'
  apis:
    - api: OpenAI
      env:
        QWEN_DEFAULT_AUTH_TYPE: openai
        OPENAI_BASE_URL: ${AOS_MODEL_URL}
        OPENAI_API_KEY: ${AOS_MODEL_KEY}
        OPENAI_MODEL: ${AOS_MODEL_NAME}
    - api: Anthropic
      env:
        QWEN_DEFAULT_AUTH_TYPE: anthropic
        ANTHROPIC_BASE_URL: ${AOS_MODEL_URL}
        ANTHROPIC_API_KEY: ${AOS_MODEL_KEY}
        ANTHROPIC_MODEL: ${AOS_MODEL_NAME}
