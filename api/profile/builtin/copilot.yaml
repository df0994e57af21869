package: "@github/copilot@1.0.102"
command: [copilot, --yolo]
resume: [copilot, --yolo, --continue]
run: [copilot, --yolo]
continue: [copilot, --yolo, --continue]
# It runs on a key of your own. GitHub's models would need a token that can do more than call them.
model: anthropic
providers:
  - names: [anthropic]
    env:
      - {name: COPILOT_PROVIDER_BASE_URL, value: "https://api.anthropic.com"}
      - {name: COPILOT_PROVIDER_API_KEY, value: "{key}"}
  - names: [openrouter, ollama, gateway]
    env:
      - {name: COPILOT_PROVIDER_BASE_URL, value: "{url}"}
      - {name: COPILOT_PROVIDER_BEARER_TOKEN, value: "{key}"}
env:
  - {name: COPILOT_PROVIDER_TYPE, value: anthropic}
  - {name: COPILOT_MODEL, value: claude-sonnet-5-5}
  - {name: COPILOT_OFFLINE, value: "true"}
  - {name: COPILOT_ALLOW_ALL, value: "true"}
instructions: .copilot/copilot-instructions.md
carry: [.copilot/copilot-instructions.md, .copilot/agents, .copilot/skills]
