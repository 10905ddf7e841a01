triggers:
  t:
    webhook:
      path: order
      secret: ${env:SHOP_SECRET}
      provider: { header: X-Signature, idField: id }
steps:
  held:
    activity: Note
    input: { tag: t.body.id, is: "'held'" }
    undo: Note
    undoInput: { tag: held.tag, is: "'released'", length: size(t.body.text) }
  approval:
    after: [held]
    form:
      title: "'Order ' + t.body.id"
      schema: { type: object, properties: { verdict: { type: string, enum: [ship, keep, refuse] } } }
      timeout: 24h
      notify: { activity: Note, input: { tag: held.tag, is: "'asked'", url: approval.url } }
  refused: { activity: Refuse, when: approval.values.verdict == 'refuse' }
  shipped:
    activity: Note
    when: approval.values.verdict == 'ship'
    input: { tag: t.body.id, is: "'shipped'", length: size(t.body.text) }
  closed: { activity: Note, after: [refused, shipped], input: { tag: held.tag, is: "'closed'" } }
