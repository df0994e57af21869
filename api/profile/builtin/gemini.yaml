package: "@google/gemini-cli@0.72.0"
command: [gemini, --yolo]
resume: [gemini, --yolo, --resume, latest]
run: [gemini, --yolo]
continue: [gemini, --yolo, --resume, latest]
model: gemini
providers:
  - names: [gateway]
    env:
      - {name: GOOGLE_GEMINI_BASE_URL, value: "{url}"}
      - {name: GEMINI_API_KEY, value: "{key}"}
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
  # An extension's hooks add to the user's own. System settings would not do: it skips them where / is writable.
  - path: .gemini/extensions/cage/hooks/hooks.json
    content: |
      {"hooks": {
        "SessionStart": [{"hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}],
        "BeforeAgent": [{"hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}],
        "AfterAgent": [{"hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}],
        "Notification": [{"hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}],
        "AfterTool": [{"hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}],
        "BeforeTool": [{"matcher": "ask_user", "hooks": [{"type": "command", "command": "/opt/cage/bin/cage-agent hook"}]}]}}
instructions: .gemini/GEMINI.md
carry: [.gemini/GEMINI.md, .gemini/settings.json, .gemini/hooks, .gemini/commands, .gemini/skills]
