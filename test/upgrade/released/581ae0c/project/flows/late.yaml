triggers:
  t: { route: { path: late } }
steps:
  held: { activity: Echo, input: t.body, undo: Echo }
  charge: { activity: Slow, input: held, startToClose: 1s, retry: { attempts: 1 }, undo: Echo }
