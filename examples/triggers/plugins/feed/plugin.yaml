description: Dials out to a WebSocket, and fires with each message.
triggers:
  WebSocketFeed:
    description: Fires with each JSON message that a WebSocket server sends.
    input:
      type: object
      properties:
        subscribe: { type: string, description: Sent once the connection is open. }
        idField: { type: string, default: id, description: A message whose id has come before starts no run. }
    output:
      type: object
      required: [message]
      properties:
        message: { type: object }
config:
  url: ${env:FEED_URL}
