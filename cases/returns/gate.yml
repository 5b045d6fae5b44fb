# An agent whose tools are replayed: `gate check` reads recordings.json, and never runs shop.py's functions.
name: returns
cases: cases.yml
target:
  python: agent:run
  replay:
    tools:
      shop:find_order: {version: 1, read_only: true}
      shop:refund: {version: 1, state: shop:refund_policy}
variants:
  live: {replay: {live: true}}
  hasty: {params: {look_first: false}} # refunds orders that it never did when recorded
