triggers:
  recorded: { route: { path: trip } }
  unrecorded: { route: { path: quick-trip, recorded: false } }
steps:
  asked: { firstOf: [recorded.body, unrecorded.body] }
  flight: { activity: Book, after: [asked], undo: Echo }
  hotel: { activity: Book, after: [flight], input: { isDeclined: asked.isDeclined } }
