description: Tells of each new file in the inbox folder.
triggers:
  file:
    poll: { activity: ListFiles, every: 2s, id: name }
steps:
  told: { activity: Tell, input: { text: '"A new file: " + file.item.name' } }
