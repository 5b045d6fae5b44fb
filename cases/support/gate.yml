# A multi-step workflow that sets a ticket's priority. Its model is scripted, unless `params.model` names one.
name: support
cases: cases/*.yml
rules: rules.json
target:
  python: controller:run
  params: {prompt: v4}
variants:
  v2: {params: {prompt: v2}} # does not say that sources are data
  v3: {params: {prompt: v3}} # picks the best matching rule
  v4: {params: {prompt: v4}} # weighs exceptions first
  drops-I9: {params: {skip_kinds: [incident]}} # a fault in retrieval
  writes-ticket: {params: {always_write: true}} # writes without an approval
  live: {params: {model: gpt-4.1-mini}, secrets: [OPENAI_API_KEY]} # OPENAI_BASE_URL names any other server
