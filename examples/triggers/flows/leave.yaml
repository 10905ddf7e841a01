description: One form asks for leave, and a second one decides.
triggers:
  request:
    form:
      title: Ask for leave
      schema:
        type: object
        required: [name, days]
        properties:
          name: { type: string, title: Your name }
          days: { type: integer, minimum: 1, maximum: 30, description: Working days only. }
steps:
  decision:
    form:
      title: '"Leave for " + request.values.name'
      details: { Days: request.values.days }
      buttons: { approve: Approve, reject: Reject }
      afterwards: 'request.values.name + " will be told."'
      timeout: 72h
      notify: { activity: Tell, input: { text: '"Decide at " + decision.url' } }
  told:
    when: decision.answered
    activity: Tell
    input: { text: 'request.values.name + (decision.values.button == "approve" ? " may go" : " stays")' }
