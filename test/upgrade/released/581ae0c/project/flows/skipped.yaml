triggers:
  t: { route: { path: skipped } }
steps:
  charge: { activity: Echo, when: t.body.isApproved }
  ship: { activity: Echo, after: [charge], input: { is: "'shipped'" } }
  either: { firstOf: [charge, ship] }
  told: { activity: Echo, input: { charge: charge, either: either, wasSkipped: steps.charge.skipped } }
  done: { reply: { body: told } }
