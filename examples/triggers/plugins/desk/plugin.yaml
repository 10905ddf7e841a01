description: What the example flows call.
activities:
  Tell:
    description: Writes a line in the host's log.
    input: { type: object, required: [text], properties: { text: { type: string } } }
  ListFiles:
    description: Lists the project's inbox folder.
    output:
      type: object
      properties:
        files:
          type: array
          items: { type: object, properties: { name: { type: string } } }
