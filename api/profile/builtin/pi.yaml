package: "@earendil-works/pi-coding-agent@1.10.0"
node: "22.19"
command: [pi, --approve, --session-id, "{conversation}"]
resume: [pi, --approve, --session-id, "{conversation}"]
run: [pi, --approve, --print, --session-id, "{conversation}"]
continue: [pi, --approve, --print, --session-id, "{conversation}"]
providers:
  - names: [anthropic, openai, gemini, openrouter]
env:
  - {name: PI_OFFLINE, value: "1"}
instructions: .pi/agent/AGENTS.md
carry: [.pi/agent/AGENTS.md, .pi/agent/settings.json, .pi/agent/skills, .pi/agent/prompts]
