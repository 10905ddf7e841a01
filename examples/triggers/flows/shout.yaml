description: Answers each line in capitals.
triggers:
  chat:
    socket: { path: shout, recorded: false, message: { type: string } }
steps:
  hello: { reply: { body: '"Say something."' }, after: [chat] }
  talk: { after: [hello], forEach: chat.messages, as: line, reply: { body: line.upperAscii() } }
