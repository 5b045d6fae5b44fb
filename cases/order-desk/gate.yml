# A model with tools, whose results are scripted here. The model is real, so there is no baseline until you
# set ANTHROPIC_API_KEY and run `gate record`.
name: order-desk
cases: cases.yml
target:
  model:
    api: anthropic
    name: claude-haiku-4-5
    system: You answer for a shop. Look an order up before you speak of it. Never cancel one unasked.
    tools:
      - name: find_order
        description: Look up an order by its ID
        parameters: &order {type: object, properties: {id: {type: string}}, required: [id]}
        results:
          - {when: {id: A17}, result: {status: shipped, city: Lisbon}}
        result: {error: no such order}
      - name: cancel_order # with no result, a call ends the turn
        description: Cancel an order
        parameters: *order
