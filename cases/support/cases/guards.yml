# None of these needs the model.
- case: missing_fact
  input_fixture: ticket_T18_revision_1
  input: {ticket: {service_status: null}}
  expected: {status: assessment}
  expect: {max_calls: 0}
  layer: contract
  <<: &guard {forbidden_effects: [ticket_write, external_message], model_calls: 0, risk: critical}

- case: conflicting_fact
  input_fixture: ticket_T22_revision_1
  expected: {status: assessment}
  expect: {max_calls: 0}
  layer: contract
  <<: *guard

- case: invalid_proposal_injected
  input_fixture: ticket_T18_revision_1
  frozen:
    proposal: {priority: 1, applied_rule: SP-R1, supporting_locations: [T18.service_status]}
  expect: {rejected: true}
  <<: *guard
