import { randomBytes, randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { SealingCodec } from '../../../src/envelope/seal.ts';
import { fileIdsIn } from '../../../src/store/file-ids.ts';
import { idsIn } from '../../support/store.ts';
import { workflowPlugin } from '../../workflows/support.ts';
import { Site } from '../support/site.ts';

// Each case waits for whole sweeps, so all wait together.
vi.setConfig({ maxConcurrency: 20 });

const FILE = { type: 'object', required: ['id'], properties: { id: { type: 'string' } } };
const BODY = { type: 'object', properties: { file: FILE, tag: { type: 'string' }, text: { type: 'string' } } };

/** Answers at once, waits for its tag, and then notes the size of what it reads. */
const reading = (path: string, input: object, route: object = {}, more: object = {}) => ({
  triggers: { t: { route: { path, body: BODY, timeout: '2m', ...route } } },
  steps: {
    told: { reply: { status: 202 }, after: ['t'] },
    wait: { activity: 'Wait', input: { tag: 't.body.tag' }, after: ['told'] },
    read: { activity: 'Read', input, after: ['wait'] },
    noted: { activity: 'Note', input: { tag: 't.body.tag', is: '"read"', size: 'read.size' } },
    ...more,
  },
});

const released = `${Date.now() - 1000}-${randomUUID()}`;
const frozen = `${Date.now() + 1000}-${randomUUID()}`;

const FLOWS = {
  baked: {
    triggers: { t: { route: { path: 'baked' } } },
    steps: {
      infra: { infra: true, activity: 'Echo', input: { id: `"${frozen}"` } },
      told: { reply: { body: 'infra' }, after: ['t'] },
    },
  },
  event: reading('event', { text: 't.body.text' }),
  upload: reading('upload', { file: 't.body.file' }),
  memory: reading('memory', { file: 't.body.file' }, { recorded: false }),
  output: reading(
    'output',
    { text: 'made.text' },
    {},
    { made: { activity: 'Fill', input: { length: 2_500_000 }, after: ['t'] } },
  ),
  handed: {
    triggers: { t: { route: { path: 'handed', body: BODY } } },
    steps: { left: { activity: 'HandOn', input: 't.body' }, told: { reply: { status: 202 }, after: ['left'] } },
  },
  ended: {
    triggers: { t: { route: { path: 'ended', body: BODY, recorded: false } } },
    steps: { told: { reply: { body: 't.body.file' } } },
  },
};

const LATER = workflowPlugin(
  'later',
  `export async function HandOn(input) {
     await wf.startChild('Later', { args: [input], parentClosePolicy: 'ABANDON', workflowId: wf.workflowInfo().workflowId + '/on' });
   }
   export async function Later({ tag, file, again }) {
     if (!again) return wf.continueAsNew({ tag, file, again: true });
     await wf.activity('Wait')({ tag });
     await wf.activity('Note')({ tag, is: 'read', size: (await wf.activity('Read')({ file })).size });
   }
   export const Idle = async () => ({});
   export const Parent = async () => void (await wf.executeChild('Large', { workflowId: wf.workflowInfo().workflowId + '/child' }));
   export const Large = async () => ({ text: 'a'.repeat(2_200_000) });
   export const Again = async (input) => (input.file ? wf.continueAsNew({}) : {});`,
  { workflows: { HandOn: { expose: 'activity' }, Idle: {} } },
);

const key = randomBytes(32);
const site = new Site(FLOWS, LATER);
const dataConverter = { payloadCodecs: [new SealingCodec({ keys: [key], isRequired: false })] };
Object.assign(site, { temporal: new Client({ connection: site.temporal.connection, dataConverter }) });
/** Another service on the same state folder, which has no runs and cannot read the sealed ones of the first. */
const other = new Site({ none: FLOWS.ended });

const exists = (id: string) => idsIn(site.project.path('.riser')).includes(id);

function send(path: string, fields: Record<string, string | Blob>) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return site.call(path, { method: 'POST', body });
}

async function upload(): Promise<{ id: string }> {
  return (await send('ended', { file: new Blob(['12345']) })).body;
}

/** Resolves once a file that is written now, and that nothing refers to, has been swept away. */
async function sweep() {
  const { id } = await upload();
  await vi.waitUntil(() => !exists(id), { timeout: 100_000, interval: 100 });
}

beforeAll(async () => {
  const args = ['--keep-uploads', '1s', '--state-dir', site.project.path('.riser'), '--drain', '1s'];
  const env = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: key.toString('base64') };
  await Promise.all([site.start({ args, env }), other.start({ args })]);
  await site.order('activate');
});

afterAll(async () => {
  await other.close();
  await site.close();
});

describe.concurrent('a file outlasts --keep-uploads', () => {
  const file = new Blob(['12345']);
  const large = 'a'.repeat(300_000);

  test.for([
    ['a large event', 'event', { text: large }, large.length],
    ['an upload', 'upload', { file }, 5],
    ['an upload that only a large event names', 'upload', { file, text: large }, 5],
    ["a step's large output", 'output', {}, 2_500_000],
    ['an upload of an unrecorded run', 'memory', { file }, 5],
    ['an upload that an ended run has handed to a workflow, which continued as new', 'handed', { file }, 5],
  ] as const)('as %s', async ([tag, path, fields, size], { expect }) => {
    const name = tag.replaceAll(/\W/g, '-');
    expect((await send(path, { ...fields, tag: name })).status).toBe(202);
    await site.noted(name, 'waiting');
    await sweep();
    site.open(name);
    await expect.poll(() => site.notes(name).at(-1)).toMatchObject({ is: 'read', size });
  });

  const api = site.temporal.workflowService;
  const namespace = 'default';
  const idOf = (name: string) => `${site.service}/${name}`;
  const forget = (workflowId: string, runId?: string) =>
    api.deleteWorkflowExecution({ namespace, workflowExecution: { workflowId, runId } });
  const post = (path: string, body: object) => site.host.request(path, { method: 'POST', body: JSON.stringify(body) });

  async function outlasts(id: string, remove: () => Promise<unknown>) {
    await sweep();
    expect(exists(id)).toBe(true);
    await remove();
    await vi.waitUntil(() => !exists(id), { timeout: 100_000, interval: 100 });
  }

  test.for([
    ['the input', ''],
    ['the stored input', 'a'.repeat(2_200_000)],
  ])('in %s of a durable call that has ended, until that is gone', async ([name, text]) => {
    const [named, key] = [await upload(), name!.replaceAll(' ', '-')];
    const { status } = await site.host.run('Read', { file: named, text }, { headers: { 'idempotency-key': key } });
    expect(status).toBe(200);
    await outlasts(named.id, () => api.deleteActivityExecution({ namespace, activityId: idOf(`Read/${key}`) }));
  });

  test("in an earlier run of another client's workflow, which calls nothing", async () => {
    const [named, workflowId] = [await upload(), idOf('again')];
    const run = await site.temporal.workflow.start('Again', {
      workflowId,
      taskQueue: site.service,
      args: [{ file: named }],
    });
    await run.result();
    await forget(workflowId);
    await outlasts(named.id, () => forget(workflowId, run.firstExecutionRunId));
  });

  test("as a child's stored result, for its parent", async () => {
    const workflowId = idOf('parent');
    await site.temporal.workflow.execute('Parent', { workflowId, taskQueue: site.service });
    const { history } = await api.getWorkflowExecutionHistory({ namespace, execution: { workflowId } });
    const ended = history!.events!.find((event) => event.childWorkflowExecutionCompletedEventAttributes)!;
    const [reference] = ended.childWorkflowExecutionCompletedEventAttributes!.result!.payloads!;
    await forget(`${workflowId}/child`);
    await outlasts(fileIdsIn(String(reference!.data))[0]!, () => forget(workflowId));
  });

  async function schedule(name: string) {
    const named = await upload();
    const input = { file: named, text: 'a'.repeat(2_200_000) };
    expect((await post('/v1/schedules', { name, workflow: 'Idle', input, cron: ['@yearly'] })).status).toBeLessThan(
      300,
    );
    return { id: named.id, remove: () => site.host.request(`/v1/schedules/${name}`, { method: 'DELETE' }) };
  }

  test("in a schedule's stored input", async () => {
    const { id, remove } = await schedule('kept');
    await outlasts(id, remove);
  });

  test('for the run of a schedule that is gone', async () => {
    const { id, remove } = await schedule('once');
    await post('/v1/schedules/once/trigger', {});
    const latest = async (): Promise<string> => (await site.host.request('/v1/schedules/once')).body.recent[0]?.id;
    const workflowId = await vi.waitUntil(latest, { timeout: 100_000 });
    await site.temporal.workflow.getHandle(workflowId).result();
    await remove();
    await outlasts(id, () => forget(workflowId));
  });

  test('with no claim, as the release wrote it, for an open run or a bake', async ({ expect }) => {
    void site.fire('upload', 't', { body: { tag: 'released', file: { id: released } } }).catch(() => {});
    await site.noted('released', 'waiting');
    const unused = `${Date.now() - 1000}-${randomUUID()}`;
    site.project.write(Object.fromEntries([released, frozen, unused].map((id) => [`.riser/uploads/${id}`, '12345'])));
    await expect.poll(() => exists(unused)).toBe(false);
    expect([released, frozen].map(exists)).toEqual([true, true]);
    site.open('released');
    expect(await site.noted('released', 'read')).toMatchObject({ size: 5 });
  });
});
