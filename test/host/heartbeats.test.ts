import { expect, test } from 'vitest';
import { activateForAll, inBothModes, Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import { workflowPlugin } from '../workflows/support.ts';

const code = (name: string) => `import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export async function ${name}({ how, pauseMs }, ctx) {
  if (ctx.info.attempt > 1) return { from: ctx.heartbeatDetails[0] ?? 0 };
  if (how === 'hangs') await sleep(ctx.info.deadline - Date.now() - 1700);
  for (let done = 1; done <= 12; done++) {
    ctx.heartbeat(done);
    if (pauseMs && done < 12) await sleep(pauseMs);
  }
  if (how === 'exits') process.exit(1);
  if (how === 'hangs') await once(ctx.signal, 'abort');
  if (how === 'stops') {
    ctx.log.info('counted');
    await once(ctx.signal, 'abort');
    ctx.heartbeat(13);
    await sleep(60);
    ctx.heartbeat(14);
  }
  throw new Error('interrupted');
}`;

const counted = { activity: 'Count', input: 't.body' };
const site = new Site(
  inBothModes({ count: { steps: { counted, answer: { reply: { body: 'counted' } } } } }),
  {
    ...workflowPlugin(
      'threaded',
      `export const Counts = (input) => wf.activity('Count')(input);`,
      { workflows: { Counts: { expose: 'activity' } } },
      code('Count'),
    ),
    // With this limit, the SDK holds a heartbeat back for the longest.
    ...plugin('watched', code('CountWatched'), { activities: { CountWatched: { heartbeat: '5s' } } }),
    ...plugin('apart', code('CountApart'), { isolation: 'process' }),
    ...plugin('fragile', code('CountFragile')),
  },
  '',
);

activateForAll(site, { args: ['--drain', '1ms'] });

test.concurrent.for([
  ['after a throw', 'Count', { pauseMs: 110 }],
  ['after a throw that follows the beats at once', 'Count', {}],
  ['in a process of its own', 'CountApart', { pauseMs: 20 }],
  ['after its thread has exited', 'CountFragile', { how: 'exits' }],
  ['when a workflow calls it', 'Counts', {}],
] as const)('a retry resumes from the last heartbeat %s', async ([, name, input], { expect }) => {
  expect((await site.host.run(name, input)).body).toEqual({ from: 12 });
});

test.concurrent('a retry resumes from the last heartbeat before the deadline', async ({ expect }) => {
  expect((await site.host.run('CountWatched', { how: 'hangs' }, { timeout: '5s' })).body).toEqual({ from: 12 });
});

test.concurrent.for([
  ['a recorded step', 'recorded', ''],
  ['a recorded step with a stored input', 'recorded', 'x'.repeat(600_000)],
  ['an unrecorded step with no heartbeat limit', 'unrecorded', ''],
])('the retry of %s resumes from the last heartbeat', async ([, mode, padding], { expect }) => {
  expect((await site.post(`count-${mode}`, { padding })).body).toEqual({ from: 12 });
});

test('the next host resumes from the last heartbeat of one that stopped', async () => {
  const run = () => site.host.run('Count', { how: 'stops', pauseMs: 20 }, { headers: { 'idempotency-key': 'k' } });
  const interrupted = run();
  await site.host.logged('counted');
  await Promise.all([site.host.stop(), interrupted]);
  await site.start();
  expect((await run()).body).toEqual({ from: 14 });
});
