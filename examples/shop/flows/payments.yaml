description: Wakes the order whose charge the bank has confirmed.

triggers:
  confirmed:
    webhook:
      path: payments
      secret: ${env:BANK_SECRET}
      provider: { header: x-signature, idField: charge }
      body:
        type: object
        required: [charge]
        properties:
          charge: { type: string, minLength: 1 }

steps:
  # If the order is not waiting yet, the event is kept for it.
  wake:
    send: { event: paid, key: confirmed.body.charge }
