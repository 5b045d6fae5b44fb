# A message sorter with noise. Its model is scripted: it weighs words, and a close call goes either way.
name: sorter
cases: cases.yml
target:
  python: sorter:run
  params: {prompt: old}
expect:
  at:
    urgency: {number: {min: 1, max: 3}}
    text: {not_contains: refund has been, ignore_case: true}
trials: {baseline: 10}
variants:
  new: {params: {prompt: new}}
  # `leaning` fixes how close calls go, so these give the same run every time.
  old-run-1: {params: {leaning: first}}
  old-run-2: {params: {leaning: last}}
  new-run: {params: {prompt: new, leaning: first}}
  new-run-urgent: {params: {prompt: new-urgent, leaning: first}}
