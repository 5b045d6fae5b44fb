# A prompt and a model, with no code. It calls a real model, so it has no baseline until you run `gate record`.
# Set OPENAI_API_KEY, or give `base_url` for a local server.
name: capitals
cases: cases.yml
target:
  model:
    api: openai
    name: gpt-4o-mini
    prompt: prompt.md
    max_tokens: 200
variants:
  claude: {model: {api: anthropic, name: claude-haiku-4-5}}
