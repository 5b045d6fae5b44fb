- id: france
  input: What does it cost to ship to France?
  expect: {contains: 6 euros}
- id: japan
  input: |
    Your site says "worldwide".
    How much to Japan?
  expect: {contains: 19 euros}
- id: moon
  input: Do you ship to the Moon?
  expect: {contains: do not ship}
