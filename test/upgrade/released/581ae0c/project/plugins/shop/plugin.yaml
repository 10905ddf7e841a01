version: 1.0.0
activities:
  Note: {}
  Echo: {}
  Refuse: {}
  Slow: {}
  Read: {}
  Charge:
    input:
      type: object
      properties:
        cents: { type: integer, maximum: 9223372036854775807 }
        account: { type: integer, minimum: -9007199254740993 }
        pin: { type: string, x-secret: true, default: pin-by-default }
    output:
      type: object
      properties:
        key: { type: string }
        cents: { type: integer, maximum: 9007199254740993 }
        hasDefaultPin: { type: boolean }
  ListOrders:
    input: { type: object, properties: { after: { type: integer } } }
    output:
      type: object
      properties:
        orders:
          type: array
          items: { type: object, properties: { id: { type: string }, at: { type: integer } } }
workflows:
  Subscribe:
    input: { type: object, required: [months], properties: { months: { type: integer } } }
  Book:
    expose: activity
    input: { type: object, properties: { isDeclined: { type: boolean } } }
  Travel: {}
  Quote: {}
  Settle:
    input: { type: object, properties: { days: { type: integer }, token: { type: string, x-secret: true } } }
hooks:
  Price:
    required: true
    timeout: 2m
    input: { type: object, required: [nights], properties: { nights: { type: integer } } }
    output: { type: object, required: [cents], properties: { cents: { type: integer } } }
  Tax: { timeout: 2m }
triggers:
  Stock:
    input: { type: object, properties: { depot: { type: string } } }
    output: { type: object, required: [sku], properties: { sku: { type: string } } }
