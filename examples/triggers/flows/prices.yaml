description: Tells of each price that server.js pushes.
triggers:
  price:
    plugin: WebSocketFeed
steps:
  told: { activity: Tell, input: { text: '"The price is " + string(price.message.cents)' } }
