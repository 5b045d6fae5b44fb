# Reservo books rooms. Its model's turns are scripted, and its tools really run.
name: reservo
cases: golden_cases.json
target:
  python: agent:run
expect: # checks that every case shares
  tool_schemas: tool_schemas.json
variants:
  v1: {} # the baseline
  v2: {params: {scripts: variants/v2.json}} # books a room where a price was asked for
  v4: {params: {scripts: variants/v4.json}} # as v2, and never cancels a booking
  v5: {params: {scripts: variants/v5.json}} # quotes twice before a booking
