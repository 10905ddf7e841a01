description: Takes an order from the storefront to the parcel, and gives the money back if it cannot.

triggers:
  order:
    webhook:
      path: orders
      secret: ${env:STOREFRONT_SECRET}
      # The signature is an HMAC of the body. An order that is delivered twice runs once.
      provider: { header: x-signature, idField: id }
      body: order.schema.yaml

steps:
  # A person decides on an order over $500.
  approval:
    when: order.body.cents > 50000
    form:
      title: "'Approve order ' + order.body.id + '?'"
      details:
        Customer: order.body.email
        Item: order.body.item
        Total: "'$%.2f'.format([order.body.cents / 100.0])"
      buttons: { approve: Approve, reject: Reject }
      timeout: 72h
      notify:
        activity: TellStaff
        input: { text: "'Order ' + order.body.id + ' needs a decision: ' + approval.url" }

  charge:
    when: steps.approval.skipped || approval.values.button == 'approve'
    activity: Charge
    input: { card: order.body.card, cents: order.body.cents }
    undo: Refund # if a later step fails

  # The bank confirms a charge later, by the webhook in payments.yaml.
  payment:
    wait: { event: paid, key: charge.id, timeout: 24h }

  shipment:
    when: payment.arrived
    activity: Ship
    input: { item: order.body.item, address: order.body.address }

  # The customer hears one of three things.
  shipped:
    activity: MailCustomer
    input: { to: order.body.email, text: "'Your order is on its way, as ' + shipment.parcel" }
    onError: continue # a lost mail is no reason for a refund

  rejected:
    when: steps.charge.skipped
    activity: MailCustomer
    input: { to: order.body.email, text: "'Sorry, we cannot take your order'" }

  unpaid:
    when: '!payment.arrived'
    steps:
      refund:
        activity: Refund
        input: charge
      mail:
        activity: MailCustomer
        input: { to: order.body.email, text: "'Your payment did not arrive, so your order is cancelled'" }
        after: [refund]

# This runs after the undos.
onFailure:
  alert:
    activity: TellStaff
    input: { text: "'Order ' + order.body.id + ' failed: ' + failure.message" }
