type: object
required: [id, email, item, cents, card, address]
properties:
  id: { type: string, minLength: 1 }
  email: { type: string, format: email }
  item: { type: string, minLength: 1 }
  cents: { type: integer, minimum: 1 }
  card: { type: string, minLength: 1, x-secret: true } # masked wherever Riser shows it
  address: { type: string, minLength: 1 }
