kind: acp
command: exec gemini --acp --yolo
preset:
  packages: ["npm:@google/gemini-cli@0.72.0"]
  skillsFolder: .gemini/skills
  env:
    GEMINI_CLI_HOME: ${AOS_AGENT_HOME}
    # It would start a second copy of itself, with a heap sized for the node.
    GEMINI_CLI_NO_RELAUNCH: "true"
    GEMINI_CLI_TRUST_WORKSPACE: "true"
    GOOGLE_GEMINI_BASE_URL: ${AOS_MODEL_URL}
    GEMINI_API_KEY: ${AOS_MODEL_KEY}
    GEMINI_MODEL: ${AOS_MODEL_NAME}
  files:
    # The gateway serves one model, so the overrides give it the summaries' and subagents' requests too.
    .gemini/settings.json: |
      {
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "modelConfigs": {
          "customOverrides": [{"match": {"overrideScope": "core"}, "modelConfig": {"model": "${AOS_MODEL_NAME}"}}]
        },
        "agents": {
          "overrides": {
            "codebase_investigator": {"modelConfig": {"model": "${AOS_MODEL_NAME}"}},
            "cli_help": {"modelConfig": {"model": "${AOS_MODEL_NAME}"}}
          }
        }
      }
  apis: [{api: Gemini}]
