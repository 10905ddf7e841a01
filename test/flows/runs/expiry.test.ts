import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { Client } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { SealingCodec } from '../../../src/envelope/seal.ts';
import { workflowPlugin } from '../../workflows/support.ts';
import { Site } from '../support/site.ts';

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

const FLOWS = {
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
    triggers: { t: { route: { path: 'ended', body: BODY } } },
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
   }`,
  { workflows: { HandOn: { expose: 'activity' } } },
);

const released = `${Date.now() - 1000}-${randomUUID()}`;
const frozen = `${Date.now() + 1000}-${randomUUID()}`;
const key = randomBytes(32);
const site = new Site(FLOWS, LATER);
const dataConverter = { payloadCodecs: [new SealingCodec({ keys: [key], isRequired: false })] };
Object.assign(site, { temporal: new Client({ connection: site.temporal.connection, dataConverter }) });
/** Another service on the same state folder, which has no runs and cannot read the sealed ones of the first. */
const other = new Site({ none: FLOWS.ended });

const exists = (id: string) => existsSync(site.project.path('.riser/uploads', id));

function send(path: string, fields: Record<string, string | Blob>) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, value);
  return site.call(path, { method: 'POST', body });
}

async function upload(): Promise<{ id: string }> {
  return (await send('ended', { file: new Blob(['12345']) })).body;
}

/** Resolves once a file that is written now, and that nothing open refers to, has been swept away. */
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

  test('in the input of a durable call or a schedule, and goes when they have', async ({ expect }) => {
    const [called, scheduled] = await Promise.all([upload(), upload()]);
    const schedule = { activity: 'Read', input: { file: scheduled }, cron: ['@yearly'] };
    const created = site.host.request('/v1/schedules', {
      method: 'POST',
      body: JSON.stringify({ name: 'yearly', ...schedule }),
    });
    const call = site.host.run('Wait', { tag: 'call', file: called });
    expect((await created).status).toBeLessThan(300);
    await site.noted('call', 'waiting');
    await sweep();
    const kept = [called.id, scheduled.id].map(exists);
    await site.host.request('/v1/schedules/yearly', { method: 'DELETE' });
    site.open('call');
    await call;
    expect(kept).toEqual([true, true]);
    await expect.poll(() => [called.id, scheduled.id].filter(exists)).toEqual([]);
  });
});

test('files with no claim, as the release wrote them, stay for an open run or a bake, and the rest go', async () => {
  const infra = { infra: true, activity: 'Echo', input: { id: `"${frozen}"` } };
  await site.edit({
    baked: {
      triggers: { t: { route: { path: 'baked' } } },
      steps: { infra, told: { reply: { body: 'infra' }, after: ['t'] } },
    },
  });
  await site.order('activate', 'baked');
  void site.fire('upload', 't', { body: { tag: 'released', file: { id: released } } }).catch(() => {});
  await site.noted('released', 'waiting');
  await Promise.all([other.host.stop(), sweep()]);

  const unused = `${Date.now() - 1000}-${randomUUID()}`;
  site.project.write(Object.fromEntries([released, frozen, unused].map((id) => [`.riser/uploads/${id}`, '12345'])));
  await expect.poll(() => readdirSync(site.project.path('.riser/uploads')).sort()).toEqual([released, frozen].sort());
  site.open('released');
  expect(await site.noted('released', 'read')).toMatchObject({ size: 5 });
});
