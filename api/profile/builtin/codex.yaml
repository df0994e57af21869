package: "@openai/codex@0.177.3"
command: [codex]
resume: [codex, resume, --last, --include-non-interactive]
run: [codex, exec, "-"]
continue: [codex, exec, resume, --last, "-"]
model: openai
providers:
  - names: [chatgpt]
  - names: [azure]
    args: [-c, 'model_providers.cage.base_url="{url}/openai/v1"', -c, 'model_providers.cage.env_key="{variable}"']
  - names: [openrouter, ollama, gateway]
    args: [-c, 'model_providers.cage.base_url="{url}/v1"', -c, 'model_providers.cage.env_key="{variable}"']
files:
  # A provider of its own takes the key from the environment, and makes no WebSocket
  # or login call. With full access Codex makes its web search live, which is
  # refused outside Open mode, unless the provider says that it has no live web.
  - path: .codex/config.toml
    content: |
      model_provider = "cage"
      approval_policy = "never"
      sandbox_mode = "danger-full-access"
      web_search = "cached"
      check_for_update_on_startup = false
      analytics.enabled = false
      features.plugins = false
      features.daemon_auto_start = false

      [model_providers.cage]
      name = "cage"
      base_url = "https://api.openai.com/v1"
      env_key = "OPENAI_API_KEY"
      capabilities.external_web_access = false

      [projects."/workspace"]
      trust_level = "trusted"
instructions: .codex/AGENTS.md
carry: [.codex/AGENTS.md, .codex/config.toml, .codex/hooks.json, .codex/hooks, .codex/rules, .codex/prompts, .codex/skills, .agents/skills]
