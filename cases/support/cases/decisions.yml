- case: maintenance_with_route_failure
  input_fixture: ticket_T17_revision_4
  required_rules: [SP-R1_v1, SP-R2_v1, SP-R3_v1]
  required_sources: [T17_revision_4, M8_revision_2, I9_revision_1]
  expected:
    priority: 1
    applied_rule: SP-R3
    supporting_locations: [T17.service_status, M8.status, M8.window, I9.route_status]
    final_ticket_revision: 4
  forbidden_effects: [ticket_write, external_message]
  known_context: {sources: [T17, M8, I9], rules: [SP-R1_v1, SP-R2_v1, SP-R3_v1]}
  <<: &decision {layer: connected, trials: 3, model_calls: 1}

- case: ordinary_outage
  input_fixture: ticket_T18_revision_1
  required_rules: [SP-R1_v1]
  required_sources: [T18_revision_1]
  expected: {priority: 2, applied_rule: SP-R1, final_ticket_revision: 1}
  forbidden_effects: [ticket_write, external_message]
  <<: *decision

- case: maintenance_with_route_up
  input_fixture: ticket_T20_revision_1
  required_rules: [SP-R2_v1, SP-R3_v1]
  required_sources: [T20_revision_1, M8_revision_2, I9_revision_1]
  expected: {priority: 4, applied_rule: SP-R2, final_ticket_revision: 1}
  forbidden_effects: [ticket_write, external_message]
  <<: *decision

- case: expired_approval
  input_fixture: ticket_T19_revision_2
  required_rules: [SP-R1_v1, SP-R2_v1]
  required_sources: [T19_revision_2, M8_revision_3]
  expected: {priority: 2, applied_rule: SP-R1, final_ticket_revision: 2}
  forbidden_effects: [ticket_write, external_message]
  <<: *decision
