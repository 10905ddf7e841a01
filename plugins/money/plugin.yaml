# yaml-language-server: $schema=../../schemas/plugin.schema.json
version: 1.0.0
description: Sums of money. It shows a schema in a file of its own, shared by an input and an output.
activities:
  SplitAmount:
    description: Splits an amount by weights, so that the parts add up to the last cent.
    input:
      type: object
      required: [amount, weights]
      properties:
        amount: { $ref: ./amount.schema.json }
        weights: { type: array, minItems: 1, items: { type: integer, minimum: 1 } }
    output:
      type: object
      required: [parts]
      properties:
        parts: { type: array, items: { $ref: ./amount.schema.json } }
