# yaml-language-server: $schema=../../schemas/plugin.schema.json
version: 1.0.0
description: Keeps cards as files. The example flow serves them as an API.
config:
  folder: ../../.riser/cards
activities:
  SaveCard:
    description: Stores a card, with a copy of its attachment.
    input:
      type: object
      required: [title]
      properties:
        title: { type: string, minLength: 1 }
        attachment:
          description: An uploaded file.
          type: object
          required: [id, name]
          properties:
            id: { type: string }
            name: { type: string }
    output: ./card.schema.json
  GetCard:
    description: Finds a card by its id.
    input:
      type: object
      required: [id]
      properties:
        id: { type: string }
    output:
      type: object
      properties:
        card: { $ref: ./card.schema.json }
  CountCards:
    description: Counts the cards.
    output:
      type: object
      required: [count]
      properties:
        count: { type: integer }
