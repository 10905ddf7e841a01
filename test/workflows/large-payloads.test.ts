// The same cases on a folder, and on a bucket with a key for sealing.
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { RawValue } from '@temporalio/common';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { SealingCodec } from '../../src/envelope/seal.ts';
import type { Json } from '../support/riser.ts';
import { idsIn, S3Server } from '../support/store.ts';
import { Service, workflowPlugin } from './support.ts';

const OVER = 2_100_000;
const KEY = Buffer.alloc(32, 9);
const textOf = (size: number) => 'secret'.padEnd(size, 'x');

const HANDLERS = `
export const Echo = (input) => input;
export const Measure = ({ text }) => ({ size: text.length });
export const Make = ({ size }) => ({ text: 'secret'.padEnd(size, 'x') });
`;

const CODE = `
const textOf = (size) => 'secret'.padEnd(size, 'x');
const failureOf = (error) => ({ name: error.name, message: (error.cause ?? error).message });
const times = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));

export const Mirror = async (input) => input;
export const Leaks = async ({ token }) => { throw wf.ApplicationFailure.nonRetryable('refused ' + token); };
export const plainMake = async (size) => textOf(size);

export async function Everything({ text, isContinued }) {
  if (!isContinued) return wf.continueAsNew({ text, isContinued: true });
  let heard = '';
  wf.setHandler(wf.defineSignal('hear'), (given) => void (heard = given.text));
  wf.setHandler(wf.defineQuery('heard'), () => ({ text: heard }));
  await wf.condition(() => heard !== '');
  const echoed = await wf.activity('Echo')({ text });
  const local = await wf.proxyLocalActivities({ startToCloseTimeout: '1m' }).Echo(echoed);
  return wf.executeChild('Mirror', { args: [local] });
}

export async function Wide({ count, size }) {
  const call = (index) => (index === 9 ? wf.executeChild('Mirror', { args: [{ text: textOf(size) }] }) : wf.activity('Measure')({ text: textOf(size) }));
  return { sizes: (await times(count, call)).map((each) => each.size ?? each.text.length) };
}

export async function Abroad({ queue, size, count }) {
  const options = { taskQueue: queue, startToCloseTimeout: '1m' };
  const refused = await Promise.all([
    wf.scheduleActivity('Measure', [{ text: textOf(size) }], options).catch(failureOf),
    wf.executeChild('Mirror', { taskQueue: queue, args: [textOf(size)] }).catch(failureOf),
    wf.getExternalWorkflowHandle('nobody').signal('hear', textOf(size)).catch(failureOf),
    wf.activity('Measure')({ text: textOf(count ? 17e6 : 0) }).catch(failureOf),
  ]);
  wf.setHandler(wf.defineQuery('refused'), () => refused);
  for (let index = 0; index < count; index++) void wf.scheduleActivity('Measure', [{ text: textOf(1_500_000) }], options);
  return { refused };
}`;

const WITH_SECRET = { type: 'object', properties: { token: { type: 'string', writeOnly: true } } };

const SETUPS = [
  { name: 'a folder', isBucket: false },
  { name: 'a bucket, sealed', isBucket: true },
];

describe.each(SETUPS)('large payloads in $name', ({ isBucket }) => {
  const workflows = { Mirror: {}, Everything: {}, Wide: {}, Abroad: {}, Leaks: { input: WITH_SECRET } };
  const service = new Service(workflowPlugin('big', CODE, { workflows }, HANDLERS));
  const payloadCodecs = isBucket ? [new SealingCodec({ keys: [KEY] })] : [];
  const plain = new Client({ connection: service.temporal.connection, dataConverter: { payloadCodecs } });
  let s3: S3Server | undefined;
  let folder = join(service.project.dir, 'store');

  beforeAll(async () => {
    s3 = isBucket ? await S3Server.start() : undefined;
    const place = s3?.newStore() ?? { store: folder, folder };
    folder = place.folder;
    const env = s3 && { ...s3.env, BACKPLANE_TEMPORAL_ENCRYPTION_KEY: KEY.toString('base64') };
    await service.start({ args: ['--store', place.store], env });
  });
  afterAll(() => Promise.all([service.close(), s3?.close()]));

  const startPlainly = (type: string, ...args: unknown[]) =>
    plain.workflow.start(type, { taskQueue: service.name, workflowId: service.id(String(Math.random())), args });
  const callPlainly = (name: string, input: unknown) =>
    plain.activity.execute(name, {
      id: service.id(String(Math.random())),
      taskQueue: service.name,
      args: [input],
      startToCloseTimeout: '1m',
    });
  const causeOf = (result: Promise<unknown>) => result.then(expect.unreachable, (error: Json) => error.cause as Json);

  test('a durable call stores only what Temporal would refuse, and its key still tells inputs apart', async () => {
    expect(await service.client.run('Measure', { text: textOf(1_900_000) })).toEqual({ size: 1_900_000 });
    expect(idsIn(folder)).toEqual([]);

    const input = { text: textOf(OVER) };
    expect(await service.client.run('Echo', input, { idempotencyKey: 'k' })).toEqual(input);
    expect(idsIn(folder)).toHaveLength(2);
    // The last release would misread a reference, and polls no lane.
    expect((await plain.activity.getHandle(service.id('Echo/k')).describe()).taskQueue).toBe(`${service.name}.lane.1`);
    await expect(service.client.run('Echo', { text: textOf(OVER + 1) }, { idempotencyKey: 'k' })).rejects.toMatchObject(
      {
        code: 'key-reused',
      },
    );
    const [name] = readdirSync(join(folder, 'uploads'));
    expect(readFileSync(join(folder, 'uploads', name!)).includes('secret')).toBe(!isBucket);
    expect(name).not.toMatch(/sealed/);
  });

  test('a run takes one as input, signal and result of a call, and passes it on', async () => {
    const input = { text: textOf(OVER) };
    const { id } = await service.client.workflows.start('Everything', input);
    await vi.waitFor(() => service.client.runs.query(id, 'heard'), { timeout: 60_000, interval: 200 });
    await service.client.runs.signal(id, 'hear', input);
    expect(await service.client.runs.result(id)).toEqual(input);
    expect(await service.client.runs.query(id, 'heard')).toEqual(input);
    expect((await plain.workflow.getHandle(id).describe()).historySize).toBeLessThan(50_000);
    const { history } = await service.client.runs.get(id);
    const signalled = history.find(({ type }) => type === 'WorkflowExecutionSignaled');
    expect(signalled?.payloadBytes).toBeGreaterThan(OVER);
    await expect(plain.workflow.getHandle(id).query('heard')).rejects.toThrow(
      /the answer to the query is 2,100,011 bytes/,
    );
  });

  test('a fan-out of more than a message holds', async () => {
    expect(await service.run('Wide', { count: 12, size: 400_000 })).toEqual({ sizes: Array(12).fill(400_000) });
  });

  if (isBucket) return;

  test('a plain caller gets the value, or a final error with the size', async () => {
    expect(await callPlainly('Make', { size: 1_000_000 })).toEqual({ text: textOf(1_000_000) });
    expect(await causeOf(callPlainly('Make', { size: OVER }))).toMatchObject({
      nonRetryable: true,
      message: expect.stringContaining('the output is 2,100,011 bytes'),
    });
    expect(await causeOf((await startPlainly('plainMake', OVER)).result())).toMatchObject({
      nonRetryable: true,
      message: expect.stringContaining('the output is 2,100,002 bytes'),
    });
    await service.host.logged(/^a run failed: the output is 2,100,002 bytes/);
  });

  test('what another queue cannot take fails in the code, the rest goes in several tasks, and a replay agrees', async () => {
    const run = await startPlainly('Abroad', { queue: service.id('elsewhere'), size: OVER, count: 3 });
    const { refused } = (await run.result()) as Json;
    const over = (what: string, limit = "Temporal's limit of 2,097,152") =>
      expect.stringMatching(`^${what} is [\\d,]+ bytes as a payload, over ${limit}`) as string;
    expect(refused).toEqual([
      { name: 'ActivityFailure', message: over('the input of Measure') },
      { name: 'ChildWorkflowFailure', message: over('the input of Mirror') },
      { name: 'ApplicationFailure', message: over('the signal hear') },
      { name: 'ActivityFailure', message: over('the input of Measure', 'the limit of 16,777,216') },
    ]);
    const { history } = await service.client.runs.get(run.workflowId);
    const sent = history.filter(({ type }) => /^(?:ActivityTaskScheduled|TimerFired)$/.test(type));
    expect(sent.map(({ payloadBytes }) => payloadBytes)).toEqual([1_500_011, 1_500_011, undefined, 1_500_011]);
    // A run that has closed is in no cache.
    expect(await run.query('refused')).toEqual(refused);
  });

  test.each([
    ['aws.s3driver', 'a/b', 'the storage driver "aws.s3driver"'],
    ['riser.store', '../audit', 'no host has written'],
  ])('a reference of %s to %s is a bad input', async (driverName, key, reason) => {
    const metadata = {
      encoding: Buffer.from('json/protobuf'),
      messageType: Buffer.from('temporal.api.sdk.v1.ExternalStorageReference'),
    };
    const reference = RawValue.fromPayload({
      metadata,
      data: Buffer.from(JSON.stringify({ driverName, claimData: { key } })),
    });
    const refusal = { nonRetryable: true, message: expect.stringContaining(reason) as string };
    expect(await causeOf(callPlainly('Echo', reference))).toMatchObject(refusal);
    for (const type of ['Mirror', 'plainMake'])
      expect(await causeOf((await startPlainly(type, reference)).result())).toMatchObject(refusal);
  });

  test('a secret in one is masked in the log', async () => {
    await expect(service.run('Leaks', { text: textOf(OVER), token: 'open-sesame' })).rejects.toThrow('refused');
    expect(JSON.stringify(await service.host.logged((entry) => entry.workflow === 'Leaks'))).toContain('refused ***');
  });

  test('a schedule takes one', async () => {
    const input = { text: textOf(OVER) };
    await service.client.schedules.create('big', { workflow: 'Mirror', input, every: '24h' });
    expect((await service.client.schedules.get('big')).input).toEqual(input);
    await service.client.schedules.trigger('big');
    const startedRun = async () => (await service.client.runs.list({ prefix: service.id('big') })).runs[0];
    const { id } = await vi.waitUntil(startedRun, { timeout: 60_000, interval: 200 });
    expect(await service.client.runs.result(id)).toEqual(input);
  });

  test('while the store fails, an input is refused for now, an output waits, and small calls go on', async () => {
    const uploads = join(folder, 'uploads');
    renameSync(uploads, `${uploads}-away`);
    writeFileSync(uploads, '');
    const made = service.client.run('Make', { size: OVER });
    await expect(service.client.run('Echo', { text: textOf(OVER) })).rejects.toMatchObject({
      code: 'storage-unavailable',
      retryable: true,
      message: expect.stringContaining(folder),
    });
    expect(await service.client.run('Echo', { n: 1 })).toEqual({ n: 1 });
    rmSync(uploads);
    expect(await made).toEqual({ text: textOf(OVER) });
  });
});
