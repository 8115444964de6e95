kind: acp
command: |
  # The adapter asks npm for a newer version if it finds npm. So only pi itself gets the task's PATH.
  adapter=$(command -v pi-acp) && chmod +x "$PI_ACP_PI_COMMAND"
  AOS_PATH=$PATH PATH=/dev/null exec "$adapter"
preset:
  packages:
    - npm:@earendil-works/pi-coding-agent@1.11.0
    - npm:pi-acp@0.0.34
  versionCommand: pi --version
  mcpTransports: []
  skillsFolder: skills
  env:
    PI_ACP_PI_COMMAND: ${AOS_AGENT_HOME}/pi
    PI_CODING_AGENT_DIR: ${AOS_AGENT_HOME}
    PI_OFFLINE: "1"
    PI_TELEMETRY: "0"
  files:
    pi: |
      #!/bin/sh
      PATH=$AOS_PATH exec pi "$@"
    settings.json: |
      {"defaultProvider": "aos", "defaultModel": "${AOS_MODEL_NAME}", "quietStartup": true}
  apis:
    - api: OpenAI
      files:
        models.json: |
          {
            "providers": {
              "aos": {
                "api": "openai-completions",
                "baseUrl": "${AOS_MODEL_URL}",
                "apiKey": "${AOS_MODEL_KEY}",
                "models": [{"id": "${AOS_MODEL_NAME}"}]
              }
            }
          }
    - api: Anthropic
      files:
        models.json: |
          {
            "providers": {
              "aos": {
                "api": "anthropic-messages",
                "baseUrl": "${AOS_MODEL_URL}",
                "apiKey": "${AOS_MODEL_KEY}",
                "models": [{"id": "${AOS_MODEL_NAME}"}]
              }
            }
          }
