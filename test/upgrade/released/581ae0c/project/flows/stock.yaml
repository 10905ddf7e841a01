triggers:
  t: { plugin: { name: Stock, with: { depot: north } } }
steps:
  noted: { activity: Note, input: { tag: "'stock'", sku: t.sku } }
