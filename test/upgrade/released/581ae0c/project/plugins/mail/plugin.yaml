version: 2.0.0
activities:
  Send:
    input: { type: object, required: [to], properties: { to: { type: array, items: { type: string } } } }
