triggers:
  asked: { hook: Price }
steps:
  rate: { activity: Echo, infra: true, input: { cents: 125 } }
result: { cents: asked.nights * rate.cents }
