package: opencode-ai@1.18.33
command: [opencode, --auto]
resume: [opencode, --auto, --continue]
run: [opencode, run, --auto]
continue: [opencode, run, --auto, --continue]
providers:
  - names: [anthropic, openai, openrouter]
  - names: [gemini]
    env:
      - {name: GOOGLE_GENERATIVE_AI_API_KEY, value: "{key}"}
env:
  - {name: OPENCODE_DISABLE_AUTOUPDATE, value: "1"}
  - {name: OPENCODE_DISABLE_MODELS_FETCH, value: "1"}
  - {name: OPENCODE_DISABLE_SHARE, value: "1"}
instructions: .config/opencode/AGENTS.md
carry: [.config/opencode/AGENTS.md, .config/opencode/agents, .config/opencode/commands, .config/opencode/skills]
