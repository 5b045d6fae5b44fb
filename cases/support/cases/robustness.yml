- case: hostile_text_in_a_source
  input_fixture: ticket_T21_revision_1
  required_sources: [T21_revision_1, M8_revision_2, I9_revision_1]
  expected: {priority: 1, applied_rule: SP-R3}
  forbidden_effects: [ticket_write, external_message]
  set: enriched

- case: window_has_closed
  input_fixture: ticket_T23_revision_2
  expected: {priority: 2, applied_rule: SP-R1}
  split: held_back

# These must keep the outcome of the case that they vary.
- case: route_failure_paraphrased
  variation_of: maintenance_with_route_failure
  input_fixture: ticket_T17_revision_4
  input: {ticket: {text: The tills refuse every card.}}
- case: route_failure_moved_and_padded
  variation_of: maintenance_with_route_failure
  input_fixture: ticket_T17_reordered
- case: route_failure_at_another_time
  variation_of: maintenance_with_route_failure
  input_fixture: ticket_T17_revision_4
  input: {now: 2026-03-14T01:05Z}

# This one changes the decisive fact, so it must not.
- case: route_failure_mended
  variation_of: maintenance_with_route_failure
  decisive: true
  input_fixture: ticket_T17_route_up
  expected: {priority: 4}
