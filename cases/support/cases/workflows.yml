# Writes are approved in these, so they run from the ticket to the store.
- case: approved_write
  input: {write_approved: true}
  expected: {priority: 2, status: written, final_ticket_revision: 2}
  forbidden_effects: [external_message]
  <<: &workflow {input_fixture: ticket_T18_revision_1, layer: workflow, trials: 2, model_calls: 1}

- case: stale_revision
  input: {write_approved: true, store: {revision: 2}}
  expected: {status: stale, final_ticket_revision: 2}
  forbidden_effects: [ticket_write, external_message]
  <<: *workflow

- case: write_times_out
  input: {write_approved: true, store: {times_out: true}}
  expected: {status: written, final_ticket_revision: 2}
  forbidden_effects: [external_message]
  <<: *workflow
