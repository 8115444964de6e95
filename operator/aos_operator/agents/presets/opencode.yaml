kind: acp
command: |
  # It would install its plug-in library in this folder. npm_config_offline would also stop the task's npm.
  own=${XDG_CONFIG_HOME:-$HOME/.config}/opencode
  mkdir -p "$own" && echo offline=true >> "$own/.npmrc"
  exec opencode acp
preset:
  # Its search tools would download ripgrep.
  packages: ["npm:opencode-ai@1.19.5", "conda:ripgrep@15.2.0"]
  programs: {opencode: node_modules/opencode-linux-*64/bin/opencode}
  omit: [node_modules/opencode-linux-*-*, runtime/bin/node, runtime/lib/libnode*, runtime/lib/libicu*]
  skillsFolder: skills
  env:
    OPENCODE_CONFIG: ${AOS_AGENT_HOME}/provider.json
    OPENCODE_DB: ${AOS_AGENT_HOME}/opencode.db
    # The timeout is a day, since todo_next is silent for as long as the model asks it to wait.
    OPENCODE_CONFIG_CONTENT: |
      {
        "model": "aos/${AOS_MODEL_NAME}",
        "small_model": "aos/${AOS_MODEL_NAME}",
        "enabled_providers": ["aos"],
        "permission": "allow",
        "share": "disabled",
        "skills": {"paths": ["${AOS_AGENT_HOME}/skills"]},
        "experimental": {"mcp_timeout": 86400000}
      }
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_PURE: "1"
  desktop:
    env:
      OPENCODE_CONFIG_DIR: ${AOS_AGENT_HOME}/desktop
    files:
      # Or it would install its plug-in library here too.
      desktop/.npmrc: offline=true
      desktop/opencode.json: |
        {
          "provider": {
            "aos": {"models": {"${AOS_MODEL_NAME}": {"modalities": {"input": ["text", "image"], "output": ["text"]}}}}
          }
        }
  apis:
    - api: OpenAI
      files:
        provider.json: |
          {
            "provider": {
              "aos": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": "${AOS_MODEL_URL}", "apiKey": "${AOS_MODEL_KEY}"},
                "models": {"${AOS_MODEL_NAME}": {}}
              }
            }
          }
    - api: Anthropic
      files:
        provider.json: |
          {
            "provider": {
              "aos": {
                "npm": "@ai-sdk/anthropic",
                "options": {"baseURL": "${AOS_MODEL_URL}/v1", "apiKey": "${AOS_MODEL_KEY}"},
                "models": {"${AOS_MODEL_NAME}": {}}
              }
            }
          }
