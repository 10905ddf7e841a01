// What each feature costs on Temporal Cloud, by the `action` metric of a server of the row's own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { until } from '../soak/until.ts';
import { Project } from '../support/project.ts';
import { figure } from '../support/report.ts';
import { MeteredSite, SERVICE } from './actions-site.ts';
import type { Row } from './row.ts';

const REMEMBERED = 10_000;
const TURNS = 5;
const CONSOLE_POLL_MS = 3000;

/** Time for an attempt to begin and to send its first heartbeat. */
const SETTLE_MS = 8000;

/** By then, the gap between an attempt's unchanged heartbeats has stopped growing. */
const OLD_ATTEMPT_MS = 100_000;

/** A new mailbox starts its second timer after this, and then one a day. */
const MAILBOX_MS = 60_000;

const CODE = `import { once } from 'node:events';
import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const Echo = (input) => input;

export const Renew = async (_input, { state }) => state.replace('key', await state.read('key'), () => String(Date.now()));

export function List(_input, { config }) {
  appendFileSync(config.polls, '.');
  return Array.from({ length: Number(readFileSync(config.items, 'utf8')) }, (_, index) => ({ id: 'item' + index }));
}

export async function Beat({ hasProgress }, { heartbeat, signal }) {
  for (let done = 0; ; done++) {
    heartbeat(hasProgress ? done : 0);
    await sleep(200, undefined, { signal });
  }
}

export const Silent = (_input, { signal }) => once(signal, 'abort');`;

const WORKFLOWS = `import { activity } from 'riser-host/workflow';

export const Once = (input) => activity('Echo')(input);
export const Beats = (input) => activity('Beat', { startToCloseTimeout: '1h' })(input);`;

const echo = { activity: 'Echo', input: 't.body' };
const routed = (path: string, steps: object, more = {}): object => ({
  triggers: { t: { route: { method: 'POST', path, ...more } } },
  steps,
});
const replyAfter = (step: string): object => ({ reply: { body: step } });
const PARKS = { timeout: '10ms', outlivesCaller: true };

const FLOWS = {
  unrecorded: routed('unrecorded', { a: echo, answer: replyAfter('a') }, { recorded: false }),
  one: routed('one', { a: echo, answer: replyAfter('a') }),
  three: routed('three', {
    a: echo,
    b: { ...echo, after: ['a'] },
    c: { ...echo, after: ['b'] },
    answer: replyAfter('c'),
  }),
  waits: routed('waits', { woken: { wait: { event: 'woken', key: 't.body.key', timeout: '1h' } } }, PARKS),
  asks: routed('asks', { asked: { form: { buttons: ['Yes'], timeout: '1h' }, after: ['t'] } }, PARKS),
  chat: {
    triggers: { t: { socket: { path: 'chat' } } },
    steps: { talk: { forEach: 't.messages', reply: { body: 'item' } } },
  },
  ticks: { triggers: { t: { schedule: { every: '4s' } } } },
  yearly: { triggers: { t: { schedule: '0 9 1 1 *' } } },
  polls: { triggers: { t: { poll: { activity: 'List', every: '4s' } } } },
  listens: { triggers: { t: { plugin: 'Silent' } } },
  alerts: { triggers: { t: { failure: {} } } },
};

export const actionsRow: Row = {
  id: 'actions-features',
  async measure(settings) {
    using project = new Project();
    const config = { polls: project.write('polls', ''), items: project.write('items', String(REMEMBERED)) };
    const activities = { Echo: {}, Renew: {}, List: {}, Beat: {} };
    const descriptor = { config, activities, workflows: { Once: {}, Beats: {} }, triggers: { Silent: {} } };
    project.writePlugin('kit', { descriptor, code: CODE });
    project.write('plugins/kit/workflows.ts', WORKFLOWS);
    await using site = new MeteredSite(settings);
    await site.start(project, FLOWS);
    await calls(site);
    await ticks(site);
    await polls(site, project);
    await leases(site);
    await longAttempts(site, settings.warmUpSeconds > 0 ? OLD_ATTEMPT_MS : SETTLE_MS);
    // Last, since the mailboxes that it leaves start a timer a minute later.
    await parkedRuns(site);
    return site.lines;
  },
};

async function calls(site: MeteredSite): Promise<void> {
  await site.count('Direct call', () => site.ask('activities/Echo/call', {}));
  await site.count('Durable call', () => site.ask('activities/Echo/run', {}));
  await site.count('Workflow of one activity', async () =>
    site.ended((await site.ask<{ id: string }>('workflows/Once/runs', {})).id),
  );
  await site.count('`ctx.state`: a read and a replacement', () => site.ask('activities/Renew/call', {}));
  const runs = { unrecorded: 'Unrecorded run', one: 'Recorded run of one call', three: 'Recorded run of three calls' };
  for (const [flow, work] of Object.entries(runs)) {
    const address = await site.activate(flow);
    await site.count(work, () => site.call(address));
  }
}

async function parkedRuns(site: MeteredSite): Promise<void> {
  const [waits, asks, chat] = [await site.activate('waits'), await site.activate('asks'), await site.activate('chat')];
  await site.activate('yearly');
  const pathOf = <Path>(id: string): Promise<Path> => site.ask(`flow-runs/${encodeURIComponent(id)}`);
  const park = async (address: string, tasks: number): Promise<string> => {
    const runId = await site.startRun(address, { key: 'a' });
    const isParked = async (): Promise<boolean> => {
      const history = await site.temporal.workflow.getHandle(runId).fetchHistory();
      return history.events!.filter((event) => event.workflowTaskCompletedEventAttributes).length >= tasks;
    };
    await until('a run to park', () => isParked().catch(() => false), undefined, 200);
    return runId;
  };
  let [waiting, asking] = ['', ''];
  let socket!: WebSocket;
  const talk = async (): Promise<void> => {
    socket.send('1');
    await once(socket, 'message');
  };
  await site.count('Run that begins a `wait` with a time-out', async () => (waiting = await park(waits, 2)));
  await site.count('Run that opens a form with a time-out', async () => (asking = await park(asks, 2)));
  await site.count('Recorded socket: a connection', () => once((socket = new WebSocket(chat)), 'open'));
  await site.count('Recorded socket: a message and its reply', talk);
  await site.countMinute('Idle hosts, with those three runs open and a schedule', { settleMs: MAILBOX_MS, must: 0 });

  const look = (): Promise<unknown> => Promise.all([pathOf(waiting), pathOf(asking), site.ask('flows')]);
  await look();
  const watch = async (): Promise<void> => {
    for (let looks = 0; looks < TURNS; looks++) await Promise.all([look(), sleep(CONSOLE_POLL_MS)]);
  };
  await site.count('The console asks again for runs that have not moved', watch, TURNS);

  const { forms } = await pathOf<{ forms: { url: string }[] }>(asking);
  await site.count('Form: its page and its answer', async () => {
    assert.ok((await fetch(forms[0]!.url)).ok);
    assert.ok((await fetch(forms[0]!.url, { method: 'POST', body: new URLSearchParams({ button: 'Yes' }) })).ok);
    await site.ended(asking);
  });
  await site.count('Event that wakes a run', async () => {
    await site.ask('events/woken', { key: 'a' });
    await site.ended(waiting);
  });
  await site.count('Event that is kept', () => site.ask('events/woken', { key: 'b' }));
  socket.close();
  await site.deactivate('yearly');
}

async function ticks(site: MeteredSite): Promise<void> {
  await site.activate('ticks');
  const schedule = site.temporal.schedule.getHandle(`${SERVICE}/flow.ticks.t`);
  const taken = async (): Promise<number> => (await schedule.describe()).info.numActionsTaken;
  await until('a tick', async () => (await taken()) > 0, undefined, 200);
  const { every } = FLOWS.ticks.triggers.t.schedule;
  site.add("Schedule's tick, with its run's start", await site.meter.during(TURNS * parseInt(every) * 1000), TURNS);
  await site.deactivate('ticks');
}

async function polls(site: MeteredSite, project: Project): Promise<void> {
  const lease = site.temporal.workflow.getHandle(`trigger/${SERVICE}/polls/t`);
  const made = (): number => readFileSync(`${project.dir}/polls`).length;
  const turns = (count: number, from = made()): Promise<unknown> => until('polls', () => made() >= from + count);
  const historyBytes = async (): Promise<number> => (await lease.describe()).historySize!;
  await site.activate('polls');
  await turns(3);

  const work = `Poll that remembers ${figure(REMEMBERED)} items`;
  const unchanged = await historyBytes();
  site.add(`${work}: an unchanged turn`, await site.meter.between(() => turns(TURNS)), TURNS);
  const changed = await historyBytes();
  site.addFigure(`${work}: history of an unchanged turn`, (changed - unchanged) / TURNS / 1000, 'kB', 2);
  await turns(1);
  const addItem = (): Promise<unknown> => {
    project.write('items', String(REMEMBERED + 1));
    return turns(3);
  };
  site.add(`${work}: three turns, of which one starts a run`, await site.meter.between(addItem), 1);
  site.addFigure(`${work}: history of that one`, ((await historyBytes()) - changed) / 1000, 'kB');
  await site.deactivate('polls');
}

async function leases(site: MeteredSite): Promise<void> {
  for (const [flow, work] of Object.entries({ listens: 'Idle listener', alerts: 'Idle `failure` trigger' })) {
    await site.activate(flow);
    await site.countMinute(work, { settleMs: SETTLE_MS, must: 7 });
    await site.deactivate(flow);
  }
}

async function longAttempts(site: MeteredSite, ageMs: number): Promise<void> {
  for (const hasProgress of [true, false]) {
    const { id } = await site.ask<{ id: string }>('workflows/Beats/runs', { hasProgress });
    const work = `Long attempt whose heartbeats have ${hasProgress ? 'new' : 'the same'} details`;
    await site.countMinute(work, { settleMs: hasProgress ? SETTLE_MS : ageMs });
    await site.ask(`runs/${encodeURIComponent(id)}/terminate`, {});
  }
}
