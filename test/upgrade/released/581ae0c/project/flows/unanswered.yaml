triggers:
  t: { route: { path: unanswered } }
steps:
  held: { activity: Echo, after: [t], undo: Echo }
  approval:
    after: [held]
    form: { schema: { type: object, properties: { approved: { type: boolean } } }, timeout: 1s }
  charge: { activity: Echo, when: approval.values.approved }
