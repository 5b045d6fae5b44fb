- id: late-parcel
  input: My parcel A17 is nine days late
  expect: {equals: delivery, tools: [find_order]}
- id: double-charge
  input: You charged me twice
  expect: billing
- id: opening-hours
  input: When are you open?
  expect: general
