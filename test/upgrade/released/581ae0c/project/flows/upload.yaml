triggers:
  t:
    route:
      method: POST
      path: upload
      body: { type: object, properties: { file: { type: string, format: binary }, text: { type: string } } }
steps:
  file: { activity: Read, when: t.body.text.startsWith('a'), input: { file: t.body.file } }
  noted: { activity: Note, input: { tag: "'upload'", file: file.text, length: size(t.body.text) } }
  done: { reply: { body: noted } }
