package: "@anthropic-ai/claude-code@2.1.358"
# /clear and /resume open another conversation, and the hook records which. On the command
# line it reaches old home folders too, and no Claude Code that the agent itself starts.
command:
  - claude
  - --settings
  - &record >-
    {"hooks": {"SessionStart": [{"matcher": "clear|resume|fork", "hooks": [{"type": "command", "command":
    "id=$(grep -oE 'session_id[^,]*' | grep -oE '[0-9a-f-]{36}') && printf %s $id >~/.cage/conversation-claude"}]}]}}
  - --dangerously-skip-permissions
  - --session-id
  - "{conversation}"
resume: [claude, --settings, *record, --dangerously-skip-permissions, --resume, "{conversation}"]
run: [claude, --dangerously-skip-permissions, --print, --verbose, --output-format, stream-json, --session-id, "{conversation}"]
continue: [claude, --dangerously-skip-permissions, --print, --verbose, --output-format, stream-json, --resume, "{conversation}"]
output: claude-stream-json
model: anthropic
providers:
  - names: [bedrock]
    env:
      - {name: CLAUDE_CODE_USE_BEDROCK, value: "1"}
      - {name: AWS_REGION, value: "{region}"}
  - names: [vertex]
    env:
      - {name: CLAUDE_CODE_USE_VERTEX, value: "1"}
      - {name: CLAUDE_CODE_SKIP_VERTEX_AUTH, value: "1"}
      - {name: CLOUD_ML_REGION, value: "{region}"}
      - {name: ANTHROPIC_VERTEX_PROJECT_ID, value: "{project}"}
      - {name: ANTHROPIC_CUSTOM_HEADERS, value: "Authorization: Bearer {key}"}
  - names: [azure]
    env:
      - {name: CLAUDE_CODE_USE_FOUNDRY, value: "1"}
      - {name: ANTHROPIC_FOUNDRY_BASE_URL, value: "{url}/anthropic"}
      - {name: ANTHROPIC_FOUNDRY_API_KEY, value: "{key}"}
  # These may have none of Anthropic's models, so small jobs go to the chosen one too.
  - names: [openrouter, ollama, gateway]
    env:
      - {name: ANTHROPIC_BASE_URL, value: "{url}"}
      - {name: ANTHROPIC_AUTH_TOKEN, value: "{key}"}
      - {name: ANTHROPIC_DEFAULT_HAIKU_MODEL, value: "{model}"}
env:
  - {name: CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC, value: "1"}
  - {name: CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL, value: "1"}
files:
  # The approved text is the last 20 characters of the key's placeholder.
  - path: .claude.json
    content: |
      {"hasCompletedOnboarding": true,
       "projects": {"/workspace": {"hasTrustDialogAccepted": true}},
       "customApiKeyResponses": {"approved": ["laceholder-anthropic"]}}
  - path: .claude/settings.json
    content: |
      {"skipDangerousModePermissionPrompt": true}
instructions: .claude/CLAUDE.md
carry: [.claude/CLAUDE.md, .claude/settings.json, .claude/hooks, .claude/keybindings.json, .claude/output-styles,
        .claude/rules, .claude/skills, .claude/commands, .claude/agents]
