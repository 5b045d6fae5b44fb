# An agent in another language. Keyword rules stand in for its model, so it needs Node and no key.
name: node-router
cases: cases.yml
target:
  command: [node, agent.mjs]
variants:
  hasty: {params: {lookUpOrders: false}} # answers about a parcel without looking for it
