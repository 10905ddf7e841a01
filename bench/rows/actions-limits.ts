// What limits and pauses cost on Temporal Cloud. Each count goes on until the workflow that keeps the limit has ended.
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../soak/until.ts';
import { Project } from '../support/project.ts';
import { MeteredSite } from './actions-site.ts';
import type { Row } from './row.ts';

const IN_A_ROW = 20;
const SETTLE_MS = 5000;

const CODE = `import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const Echo = (input) => input;
export const Throttled = Echo;
export const Rare = Echo;

export async function Hold(_input, { config }) {
  while (existsSync(config.held)) await sleep(100);
}
export const Single = Hold;`;

const ACTIVITIES = {
  Echo: {},
  Hold: {},
  Throttled: { throttle: { calls: 100, per: '1s' } },
  Rare: { throttle: { calls: 1, per: '3s' } },
  Single: { maxRunning: 1, startToClose: '10m' },
};

const limited = (path: string, limit: object): object => ({
  triggers: { t: { route: { method: 'POST', path, timeout: '10ms', outlivesCaller: true }, ...limit } },
  steps: { held: { activity: 'Hold', input: 't.body' } },
});

const FLOWS = { queued: limited('queued', { maxRunning: 1 }), debounced: limited('debounced', { debounce: '3s' }) };

export const limitActionsRow: Row = {
  id: 'actions-limits',
  async measure(settings) {
    using project = new Project();
    const held = `${project.dir}/held`;
    project.writePlugin('kit', { descriptor: { config: { held }, activities: ACTIVITIES }, code: CODE });
    await using site = new MeteredSite(settings);
    await site.start(project, FLOWS);

    const hold = (): (() => void) => {
      project.write('held', '');
      return () => rmSync(held);
    };
    const ended = (): Promise<unknown> => {
      const query = 'WorkflowType IN ("RiserLimit", "RiserLine", "RiserFlow") AND ExecutionStatus = "Running"';
      const hasEnded = async (): Promise<boolean> => (await site.temporal.workflow.count(query)).count === 0;
      return sleep(SETTLE_MS).then(() => until('the limits to end', hasEnded, undefined, 1000));
    };
    const count = (work: string, run: () => Promise<unknown>, times?: number): Promise<void> =>
      site.count(work, () => run().then(ended), times);
    const durably = (activity: string): Promise<unknown> => site.ask(`activities/${activity}/run`, {});

    for (const [limit, activity] of Object.entries({ throttle: 'Throttled', maxRunning: 'Single' })) {
      await count(`\`${limit}\`: a lone durable call`, () => durably(activity));
      for (const [kind, path] of Object.entries({ durable: 'run', direct: 'call' })) {
        const inARow = async (): Promise<void> => {
          for (let made = 0; made < IN_A_ROW; made++) await site.ask(`activities/${activity}/${path}`, {});
        };
        await count(`\`${limit}\`: each of ${IN_A_ROW} ${kind} calls in a row`, inARow, IN_A_ROW);
      }
    }
    await count('`throttle`: two durable calls, of which one waits 3 s', () =>
      Promise.all(['Rare', 'Rare'].map(durably)),
    );

    let release = hold();
    const calls = [durably('Single')];
    await site.countMinute('`maxRunning`: one call runs', { settleMs: SETTLE_MS });
    calls.push(durably('Single'));
    await site.countMinute('`maxRunning`: one call runs and one waits', { settleMs: SETTLE_MS });
    release();
    await Promise.all(calls).then(ended);

    await site.count('Pause of an activity', () => site.ask('activities/Echo/pause', {}));
    await sleep(SETTLE_MS);
    const paused = durably('Echo');
    await site.countMinute('A durable call waits for a pause', { settleMs: SETTLE_MS });
    await site.count('Resuming it', () => Promise.all([site.ask('activities/Echo/resume', {}), paused]));

    const [queued, debounced] = [await site.activate('queued'), await site.activate('debounced')];
    await count("Trigger's `maxRunning`: a lone run of one call", () => site.startRun(queued, {}));
    await count("Trigger's `maxRunning`: two such runs, of which one waits", async () => {
      release = hold();
      await site.startRun(queued, {});
      await site.startRun(queued, {});
      await sleep(SETTLE_MS).then(release);
    });
    await count('`debounce`: a lone event, and its run of one call', () => site.startRun(debounced, {}));
    await count('`debounce`: two events, and one such run', async () => {
      await site.startRun(debounced, {});
      await site.startRun(debounced, {});
    });
    return site.lines;
  },
};
