triggers:
  t: { route: { path: lapse } }
steps:
  held: { activity: Echo, input: t.body, undo: Echo }
  approval:
    after: [held]
    form: { schema: { type: object, properties: { approved: { type: boolean } } }, timeout: 1s }
  reminded: { activity: Echo, when: '!approval.answered', input: { approval: approval } }
  charge: { activity: Echo, after: [reminded], when: approval.answered }
  last: { activity: Echo, after: [charge] }
