description: Greets on working days, and once for a new decade.
triggers:
  morning:
    schedule: { cron: 0 9 * * MON-FRI, timezone: Europe/Oslo }
  decade:
    timer: '2040-01-01T00:00:00Z'
steps:
  time: { firstOf: [morning.scheduledAt, decade.scheduledAt] }
  told: { activity: Tell, input: { text: '"Good morning. It is " + time' } }
