- id: 01
  input: I was charged twice this month.
  expect: {json_subset: {label: billing}}
- id: 02
  input: My parcel is nine days late.
  expect: {json_subset: {label: delivery}}
- id: 03
  input: How do I change my password?
  expect: {json_subset: {label: other}}
- id: 04
  input: Please put our VAT number on the invoice.
  expect: {json_subset: {label: billing}}
- id: 05
  input: The app has shown no tracking since Monday.
  expect: {json_subset: {label: delivery}}
- id: 06
  input: Stop sending me the newsletter.
  expect: {json_subset: {label: other}}
- id: 07
  input: My card payment failed.
  expect: {json_subset: {label: billing}}
- id: 08
  input: The courier wanted a fee and left with the box.
  expect: {json_subset: {label: delivery}}
- id: 09
  input: Hello? Is anyone there?
  expect: {json_subset: {label: unknown}}
- id: 10
  input: What a waste of money.
  expect: {json_subset: {label: unknown}}
- id: 11
  input: Why is there a fee on my account?
  expect: {json_subset: {label: billing}}
- id: 12
  input: Are you hiring? I am a driver.
  expect: {json_subset: {label: other}}
