// A recorded run's large values are ordinary payloads, which the store holds. The namespace here takes only 512 kB.
import { renameSync } from 'node:fs';
import { Client, Connection } from '@temporalio/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { HostClient } from '../../../src/client/client.ts';
import type { Json } from '../../support/riser.ts';
import { type PrivateTemporal, startPrivateTemporal } from '../../support/temporal.ts';
import { workflowPlugin } from '../../workflows/support.ts';
import { Site } from '../support/site.ts';
import { dial } from '../triggers/support/site.ts';

const SIZE = 600_000;
const text = 'a'.repeat(SIZE);

const routed = (path: string, steps: object, route = {}) => ({
  triggers: { t: { route: { path, timeout: '2m', ...route } } },
  steps,
});
const reply = (body: unknown) => ({ reply: { body } });
const PIN = { type: 'object', properties: { pin: { type: 'string', 'x-secret': true }, text: { type: 'string' } } };

const site = new Site(
  {
    child: routed('child', { made: { activity: 'Twice', input: 't.body' }, out: reply('made') }),
    asking: routed('asking', {
      asked: { activity: 'AskFromWorkflow', input: { hook: "'Greet'", input: 't.body' } },
      out: reply('asked'),
    }),
    greet: { triggers: { h: { hook: 'Greet' } }, steps: { a: { activity: 'Echo', input: 'h' } }, result: 'a' },
    event: routed('event', {
      first: { send: { event: 'got', key: "'k'", body: 't.body' } },
      second: { send: { event: 'got', key: "'k'", body: 't.body' }, after: ['first'] },
      got: { wait: { event: 'got', key: "'k'" }, forEach: '[1, 2]', after: ['second'] },
      out: reply('got.map(each, size(each.body.text))'),
    }),
    foreign: routed('foreign', {
      sent: { activity: 'elsewhere.Take', input: 't.body', onError: 'continue' },
      out: reply('steps.sent.error.message'),
    }),
    secret: routed(
      'secret',
      {
        made: { activity: 'Hide', input: { length: SIZE }, after: ['t'] },
        copy: { activity: 'Echo', input: { both: "t.body.pin + ' ' + made.pin" } },
        whole: { activity: 'Echo', input: 'made', after: ['copy'] },
        out: reply('whole'),
      },
      { body: PIN },
    ),
    undone: routed('undone', {
      kept: { activity: 'Fill', input: { length: SIZE }, forEach: '[1, 2]', after: ['t'] },
      held: { activity: 'Echo', input: 'kept[0]', undo: 'Measure', undoInput: { tag: "'undone'", text: 'held.text' } },
      gate: { activity: 'Measure', input: { tag: "'gate'", text: 'kept[1].text + t.body.text' }, after: ['held'] },
    }),
    talk: {
      triggers: { t: { socket: { path: 'talk', maxMessage: '12MB' } } },
      steps: { talk: { forEach: 't.messages', reply: { body: 'item' } } },
    },
  },
  {
    ...workflowPlugin(
      'big',
      `export const Twice = async ({ text }) => ({ text: text + (await wf.activity('Echo')({ text })).text });`,
      { activities: { Hide: { output: PIN }, Measure: {} }, workflows: { Twice: { expose: 'activity' } } },
      `import { appendFileSync, existsSync } from 'node:fs';
       import { nonRetryable } from 'riser-host/plugin';
       export const Hide = ({ length }) => ({ pin: 'pin-of-output', text: 'a'.repeat(length) });
       export function Measure({ tag, text }, { plugin }) {
         appendFileSync(plugin.folder + '/../../notes', JSON.stringify({ tag, size: text.length }) + '\\n');
         if (tag === 'gate' && !existsSync(plugin.folder + '/../../open-gate')) throw nonRetryable(new Error('closed'));
       }`,
    ),
  },
);

let temporal: PrivateTemporal;
const client = () => new HostClient({ url: site.host.url });

beforeAll(async () => {
  temporal = await startPrivateTemporal({ inMemory: true, dynamicConfig: { 'limit.blobSize.error': 512 * 1024 } });
  await site.temporal.connection.close();
  Object.assign(site, { temporal: new Client({ connection: Connection.lazy({ address: temporal.address }) }) });
  const env = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: Buffer.alloc(32, 7).toString('base64') };
  await site.start({ temporal: temporal.address, env });
  await site.order('activate');
});
afterAll(async () => {
  await site.close();
  await temporal.stop();
});

describe.concurrent("a value over the namespace's limit", () => {
  test("goes to a plugin's workflow and back", async () => {
    expect((await site.post('child', { text })).text === JSON.stringify({ text: text + text })).toBe(true);
  });

  test("is shown in a workflow's run, and beyond 2 MB only by its size", async () => {
    const { id } = await client().workflows.start('Twice', { text: text + text });
    expect(((await client().runs.result(id)) as Json).text).toHaveLength(4 * SIZE);
    const { input, result }: Json = await client().runs.get(id);
    expect([input.text.length, result]).toEqual([2 * SIZE, expect.stringMatching(/^\(2,400,\d+ bytes, too large/)]);
  });

  test('goes through a hook', async () => {
    expect((await site.post('asking', { text })).text === JSON.stringify({ text })).toBe(true);
  });

  test('is kept as an event, twice under one key', async () => {
    expect((await site.post('event', { text })).body).toEqual([SIZE, SIZE]);
  });

  test("is a socket's message and its answer", async () => {
    const { socket, heard, hears } = await dial(site.address('talk'));
    socket.send(JSON.stringify({ text }));
    await hears(1);
    socket.close();
    expect(heard[0] === JSON.stringify({ text })).toBe(true);
  });

  test('fails a step of another service, with its size', async () => {
    expect((await site.post('foreign', { text })).body).toMatch(
      /the input of Take is 800,\d+ bytes .* limit of 524,288/,
    );
  });

  test('reaches an undo, and a retry keeps it', async () => {
    const { runId: id } = (await site.post('undone', { text })).body;
    expect(site.notes('undone')).toMatchObject([{ size: SIZE }]);
    site.open('gate');
    await site.host.request(`/v1/runs/${encodeURIComponent(id)}/retry`, { method: 'POST' });
    await client().runs.result(id);
    expect(site.notes('gate')).toMatchObject([{ size: 2 * SIZE }, { size: 2 * SIZE }]);
    expect((await client().runs.get(id)).timeline.map(({ label }) => label).filter(Boolean)).toEqual(['held', 'gate']);
  });
});

test('a run is listed without the secrets of its large values, and without any value while the store lacks them', async () => {
  const { id } = (await site.fire('secret', 't', { body: { pin: 'pin-of-event', text } })).body;
  const shown: Json = await client().runs.get(id);
  expect(JSON.stringify(shown)).not.toContain('pin-of-');
  expect(shown.history.map(({ payload }: Json) => payload)).toContainEqual({ both: '*** ***' });
  expect(shown.input.variables.t.value).toMatch(/^\(600,\d+ bytes, too large to show\)$/);
  expect(shown.history.filter(({ payloadBytes }: Json) => payloadBytes > SIZE)).toHaveLength(5);

  const [uploads, away] = [site.project.path('.riser/uploads'), site.project.path('away')];
  renameSync(uploads, away);
  const bare = await client()
    .runs.get(id)
    .finally(() => renameSync(away, uploads));
  expect(bare).toMatchObject({ status: 'completed', input: expect.stringContaining('is not in the store') });
  expect(JSON.stringify(bare)).not.toContain('pin-of-');
});
