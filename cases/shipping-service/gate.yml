# A service behind HTTP. A table of rates stands in for its model, so it needs no key. Start it first:
#   python service.py 8000 &
#   SHIPPING_URL=http://localhost:8000 gate check
name: shipping-service
cases: cases.yml
target:
  http:
    url: ${SHIPPING_URL}/ask
    body: {question: "{{ input }}"}
    answer: reply.text
