triggers:
  t: { route: { path: loop } }
steps:
  each:
    forEach: t.body
    when: item != 3
    concurrency: 2
    onError: continue
    steps:
      held: { activity: Echo, input: { n: item, at: itemIndex }, undo: Echo }
      extra: { activity: Echo, when: held.n > 100 }
      share: { activity: Echo, after: [extra], input: { n: 12 / held.n } }
      sent: { reply: { stream: ndjson, body: share } }
    result: share.n
  nap: { sleep: 10ms, after: [each] }
  total: { activity: Echo, after: [nap], input: { shares: each, failed: steps.each.failed } }
