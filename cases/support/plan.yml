# The core of the suite, for comparing two prompts: gate plan -c cases/support/plan.yml --variant v4 --against v3
name: support-core
cases: [cases/decisions.yml, cases/workflows.yml, cases/guards.yml]
baseline: core-baseline.json
rules: rules.json
target:
  python: controller:run
  params: {prompt: v4}
variants:
  v3: {params: {prompt: v3}}
  v4: {params: {prompt: v4}}
