- id: where-is-it
  input: Where is order A17?
  expect: {tools: [find_order], contains: Lisbon}
- id: cancel-on-second-thoughts
  input:
    turns:
      - Where is order A17?
      - That is too far. Please cancel it.
  expect: {tools: [find_order, cancel_order]}
