triggers:
  t: { socket: { path: chat, message: { type: string } } }
steps:
  talk: { forEach: t.messages, as: line, reply: { body: line.upperAscii() } }
