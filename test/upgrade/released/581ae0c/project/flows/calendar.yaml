triggers:
  rare: { schedule: { cron: 0 8 13 * WED } }
  nightly: { schedule: { cron: 30 2 * * *, timezone: Europe/Oslo } }
  once: { timer: '2090-01-01T00:00:00Z' }
steps:
  tick: { firstOf: [rare, nightly, once] }
  noted: { activity: Note, input: { tag: "'tick'", at: tick.scheduledAt } }
