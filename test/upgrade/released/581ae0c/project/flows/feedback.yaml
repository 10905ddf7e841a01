triggers:
  t: { form: { title: Feedback, schema: { type: object, properties: { stars: { type: integer } } } } }
steps:
  noted: { activity: Note, input: { tag: "'feedback'", stars: t.values.stars } }
