package: "@google/gemini-cli@0.72.0"
command: [gemini, --yolo]
resume: [gemini, --yolo, --resume, latest]
run: [gemini, --yolo]
continue: [gemini, --yolo, --resume, latest]
model: gemini
env:
  - {name: GEMINI_CLI_TRUST_WORKSPACE, value: "true"}
files:
  # It reads pages itself. Having the provider read them would be refused outside Open mode.
  - path: .gemini/settings.json
    content: |
      {"security": {"auth": {"selectedType": "gemini-api-key"}},
       "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
       "experimental": {"directWebFetch": true},
       "privacy": {"usageStatisticsEnabled": false}}
instructions: .gemini/GEMINI.md
carry: [.gemini/GEMINI.md, .gemini/settings.json, .gemini/hooks, .gemini/commands, .gemini/skills]
