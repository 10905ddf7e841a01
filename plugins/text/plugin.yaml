# yaml-language-server: $schema=../../schemas/plugin.schema.json
version: 1.0.0
description: Small jobs on text.
activities:
  Slugify:
    description: Turns a title into a piece of a URL.
    input:
      type: object
      required: [text]
      properties:
        text: { type: string }
        maxLength: { type: integer, minimum: 1, default: 80 }
    output:
      type: object
      required: [slug]
      properties:
        slug: { type: string }
  CountWords:
    description: Counts the words and sentences of a text.
    input:
      type: object
      required: [text]
      properties:
        text: { type: string }
        top: { type: integer, minimum: 0, default: 5, description: How many of the most frequent words to list. }
    output:
      type: object
      required: [words, sentences, frequent]
      properties:
        words: { type: integer }
        sentences: { type: integer }
        frequent:
          type: array
          items:
            type: object
            required: [word, count]
            properties:
              word: { type: string }
              count: { type: integer }
