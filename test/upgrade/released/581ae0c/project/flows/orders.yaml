triggers:
  t: { poll: { activity: ListOrders, every: 1s, cursor: at, since: after } }
steps:
  noted: { activity: Note, input: { tag: "'order'", id: t.item.id } }
