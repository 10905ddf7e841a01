# yaml-language-server: $schema=../schemas/flow.schema.json
description: A small API of cards. Switch it on with "riser activate".
triggers:
  post:
    description: Makes a card, from JSON or from a form with a file.
    route:
      method: POST
      path: cards
      body:
        type: object
        required: [title]
        properties:
          title: { type: string, minLength: 1 }
          attachment: { type: string, format: binary }
  lookup:
    description: Reads a card.
    route: { method: GET, path: 'cards/{id}', recorded: false }
  count:
    description: Counts the cards.
    route: { method: GET, path: cards/count, recorded: false }
steps:
  saved: { activity: SaveCard, input: post.body }
  created: { reply: { status: 201, body: saved } }

  search: { activity: GetCard, input: { id: lookup.params.id } }
  found: { when: has(search.card), reply: { body: search.card } }
  missing: { when: '!has(search.card)', reply: { status: 404, body: { error: "'no such card'" } } }

  total: { activity: CountCards, after: [count] }
  counted: { reply: { body: total } }
