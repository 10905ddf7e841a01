import { once } from 'node:events';
import { promisify } from 'node:util';
import { Metadata, Server, ServerCredentials, type ServiceDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { makeCertificates } from '../support/certificates.ts';
import { type Files, type Project, project } from '../support/project.ts';
import { HostProcess, type Json } from '../support/riser.ts';
import { field, gatewayProject, inRepository, TRACE, varint } from './support.ts';

const definitions = loadSync(inRepository('test/gateways/fixtures/kinds.proto'), { keepCase: true, longs: String });
const { fileDescriptorProtos } = definitions['kinds.v1.Kinds'] as { fileDescriptorProtos: Buffer[] };
const descriptorSet = Buffer.concat(fileDescriptorProtos.map((file) => field(1, file)));
const PUSHBACK = 'grpc-retry-pushback-ms';
const DETAILS = 'grpc-status-details-bin';
const servers: Server[] = [];
let act: (call: Json, answer: Json) => void;
let got: object = {};
let made: Project;
let host: HostProcess;

/** `reflection` is a version that the server has, or none. */
async function startServer(reflection?: string, credentials = ServerCredentials.createInsecure(), port = 0) {
  const server = new Server();
  const mirror = definitions['kinds.v1.Mirror'] as ServiceDefinition;
  const asIs = (bytes: Buffer) => bytes;
  server.addService(
    {
      ...mirror,
      Echo: { ...mirror.Echo, requestDeserialize: asIs, responseSerialize: asIs },
      Get: {
        ...mirror.Get,
        responseSerialize: (value) => (Buffer.isBuffer(value) ? value : mirror.Get.responseSerialize(value)),
      },
    },
    {
      Echo: ({ request }, answer) => answer(null, request),
      Act: (call, answer) => act(call, answer),
      Get: (_, answer) => answer(null, got),
    },
  );
  server.addService(definitions['kinds.v1.Other'] as ServiceDefinition, {
    Get: (_, answer) => answer(null, { value: 'other' }),
  });
  new ReflectionService(definitions).addToServer({
    addService(service: ServiceDefinition, implementation) {
      if (service.ServerReflectionInfo.path.includes(`.${reflection}.`)) server.addService(service, implementation);
    },
  });
  servers.push(server);
  return `127.0.0.1:${await promisify(server.bindAsync.bind(server))(`127.0.0.1:${port}`, credentials)}`;
}

beforeAll(async () => {
  made = gatewayProject('grpc', {
    rpc: { address: await startServer('v1'), headers: { Authorization: 'Bearer secret-key' }, maxAnswer: '64kB' },
  });
  host = await HostProcess.start(made.dir, { args: ['--strict'] });
});

afterAll(async () => {
  await host?.stop();
  for (const server of servers) server.forceShutdown();
  made.remove();
});

test('unary methods are served, with the service in a name that two would share', async () => {
  expect(await host.plugin('rpc')).toMatchObject({
    activities: ['RpcEcho', 'RpcAct', 'RpcMirrorGet', 'RpcOtherGet'],
    skipped: [{ operation: 'kinds.v1.Mirror/Chat', reason: expect.stringContaining('bidi streaming') }],
  });
  const { activities } = (await host.request('/v1/activities')).body;
  expect(activities.map(({ retry }: Json) => retry.attempts)).toEqual([1, 1, 1, 1]);
  expect((await host.call('RpcOtherGet')).body).toBe('other');
});

test("every kind of field crosses in protojson's form, and no zero is added", async () => {
  const kinds = {
    signedBig: '-9223372036854775808',
    unsignedBig: '18446744073709551615',
    ratio: 'Infinity',
    blob: 'AP8=',
    colour: 'RED',
    children: [{ small: 1, children: [{}] }],
    counts: { a: '9007199254740993' },
    maybe: 0,
    right: false,
    at: '2030-01-31T09:30:00.500Z',
    span: '-1.500s',
    free: { a: [1, null, { b: 'c' }] },
    anything: null,
    mask: 'signedBig,at',
    wrapped: '0',
    packed: { '@type': 'type.googleapis.com/kinds.v1.Order', code: 7 },
  };
  expect((await host.call('RpcEcho', kinds)).body).toEqual(kinds);
  expect((await host.call('RpcEcho', { small: 0 })).body).toEqual({});
  expect((await host.call('RpcEcho', '{"signed_big":9007199254740993,"colour":1}')).body).toEqual({
    signedBig: '9007199254740993',
    colour: 'RED',
  });
});

test("the server's own library agrees, and an enum value that is new to the descriptor passes", async () => {
  got = { signed_big: '-5', colour: 9, counts: { a: '2' }, at: { seconds: 60 } };
  expect((await host.call('RpcMirrorGet')).body).toEqual({
    signedBig: '-5',
    colour: 9,
    counts: { a: '2' },
    at: '1970-01-01T00:01:00Z',
  });
});

test('bad input and an answer over the limit are final', async () => {
  for (const input of [{ small: 2 ** 31 }, { colour: 'BLUE' }, { at: 'noon' }])
    expect((await host.call('RpcEcho', input)).status).toBe(400);
  for (const input of [{ left: 'a', right: true }, { signedBig: 'many' }])
    expect((await host.call('RpcEcho', input)).status).toBe(422);
  expect((await host.call('RpcEcho', { left: 'x'.repeat(70_000) })).body).toMatchObject({
    retryable: false,
    detail: expect.stringContaining('over the limit of 64kB'),
  });
});

test('status codes are sorted into retryable and final', async () => {
  act = ({ request }, answer) => answer({ code: request.code, details: 'Not today' });
  const retryable: string[] = [];
  for (let code = 1; code <= 16; code++) {
    const { body } = await host.call('RpcAct', { code });
    expect(body.detail).toContain(`${status[code]}: Not today`);
    if (body.retryable) retryable.push(status[code]);
  }
  expect(retryable).toEqual([
    'CANCELLED',
    'UNKNOWN',
    'DEADLINE_EXCEEDED',
    'RESOURCE_EXHAUSTED',
    'ABORTED',
    'INTERNAL',
    'UNAVAILABLE',
  ]);
});

const detail = (type: string, ...fields: Buffer[]) =>
  field(3, field(1, `type.googleapis.com/${type}`), field(2, ...fields));
const retryInfo = (seconds: number) => detail('google.rpc.RetryInfo', field(1, varint(1, seconds)));

/** `Act` fails once with these trailers, and then succeeds. */
async function failOnce(code: status, trailers: Record<string, string | Buffer>) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(trailers)) metadata.set(name, value);
  let calls = 0;
  act = (_, answer) => answer(++calls === 1 ? { code, details: 'Not with secret-key', metadata } : null, {});
  return { ...(await host.call('RpcAct')), calls };
}

test('a wait is read from the pushback trailer or from RetryInfo', async () => {
  for (const trailers of [{ [PUSHBACK]: '9000' }, { [DETAILS]: retryInfo(9) }] as Record<string, string | Buffer>[])
    expect((await failOnce(status.UNAVAILABLE, trailers)).headers.get('retry-after')).toBe('9');
});

test.for<[keyof typeof status, Record<string, string | Buffer>, number]>([
  ['RESOURCE_EXHAUSTED', { [PUSHBACK]: '0' }, 200],
  ['RESOURCE_EXHAUSTED', { [DETAILS]: retryInfo(0) }, 200],
  ['RESOURCE_EXHAUSTED', {}, 503],
  ['UNAVAILABLE', { [PUSHBACK]: '0' }, 503],
  ['UNAVAILABLE', { [DETAILS]: Buffer.from([255]) }, 503],
  ['UNAVAILABLE', { [PUSHBACK]: 'soon' }, 422],
  ['RESOURCE_EXHAUSTED', { [PUSHBACK]: '-1', [DETAILS]: retryInfo(0) }, 422],
])('%s with %j ends in %i', async ([code, trailers, expected]) => {
  expect(await failOnce(status[code], trailers)).toMatchObject({ status: expected, calls: expected === 200 ? 2 : 1 });
});

test('a failure has the code, the trailers and the details, standard or not', async () => {
  const details = Buffer.concat([
    detail('google.rpc.ErrorInfo', field(1, 'NO_STOCK'), field(3, field(1, 'sku'), field(2, 'tea'))),
    detail('kinds.v1.Order', varint(1, 7)),
    detail('New', varint(1, 1)),
  ]);
  const { body, text } = await failOnce(status.NOT_FOUND, { [DETAILS]: details, 'id-bin': Buffer.from([255]) });
  expect(body.upstream).toMatchObject({
    status: 5,
    code: 'NOT_FOUND',
    headers: { 'id-bin': '/w==' },
    body: {
      message: 'Not with ***',
      details: [{ reason: 'NO_STOCK', metadata: { sku: 'tea' } }, { code: 7 }, { value: 'CAE=' }],
    },
  });
  expect(text).not.toContain('secret-key');
});

test('an answer that strays is passed on with its mismatches, unless that is enforced', async () => {
  const packed = { '@type': 'x/New', value: 'CAE=' };
  got = Buffer.concat([field(18, field(1, 'x/New'), field(2, varint(1, 1))), field(3, 'seven'), varint(77, 1)]);
  const mismatches = ['/small', '/packed'].map((path) => ({ path, message: expect.any(String) }));
  expect((await host.call('RpcMirrorGet')).body).toEqual({ packed, small: 'seven', mismatches });

  const operations = { 'Mirror/Get': { enforce: true } };
  const plugin = await load({ address: await startServer('v1'), operations });
  await expect(plugin.call('RpcMirrorGet')).rejects.toMatchObject({ code: 'bad-output' });
});

test('headers, key, trace, deadline and cancellation go upstream', async () => {
  const arrived = new Promise<Json>((resolve) => (act = resolve));
  const leave = new AbortController();
  const answered = host.call(
    'RpcAct',
    {},
    { timeout: '1h', signal: leave.signal, headers: { 'idempotency-key': 'k', ...TRACE } },
  );
  const call = await arrived;
  expect(call.metadata.getMap()).toMatchObject({
    authorization: 'Bearer secret-key',
    'idempotency-key': 'k',
    ...TRACE,
  });
  expect(Math.round((call.getDeadline() - Date.now()) / 600_000)).toBe(6);
  leave.abort();
  await Promise.all([once(call, 'cancelled'), expect(answered).rejects.toThrow()]);
});

async function load(config: object, files: Files = {}) {
  const plugin = await loadPlugin(project({ 'plugin.yaml': { name: 'rpc', uses: 'grpc', config }, ...files }).dir);
  onTestFinished(() => plugin.close());
  return plugin;
}

test('a server with only v1alpha reflection is served', async () => {
  const plugin = await load({ address: await startServer('v1alpha'), include: ['Other/*'] });
  expect(await plugin.call('RpcGet')).toBe('other');
});

test('a server without reflection needs descriptor files, and TLS is not silently dropped', async () => {
  const address = await startServer();
  const files = {
    'kinds.binpb': descriptorSet,
    'kinds.proto': 'syntax = "proto3";',
  };
  await expect(load({ address })).rejects.toThrow('has no reflection service');
  await expect(load({ address, descriptors: ['kinds.proto'] }, files)).rejects.toThrow(
    'is not a binary FileDescriptorSet',
  );

  const config = { address, descriptors: ['kinds.binpb'] };
  expect(await (await load(config, files)).call('RpcEcho', { small: 1 })).toEqual({ small: 1 });
  await expect((await load({ ...config, tls: true, idempotent: ['Echo'] }, files)).call('RpcEcho')).rejects.toThrow(
    'UNAVAILABLE',
  );
});

test('a call that never left is sent when the server is up, and one whose connection broke is not', async () => {
  const port = await freePort();
  const config = { address: `127.0.0.1:${port}`, descriptors: ['kinds.binpb'], idempotent: ['Echo'] };
  const plugin = await load(config, { 'kinds.binpb': descriptorSet });
  let calls = 0;
  act = (_, answer) => answer(null, { calls: ++calls });
  const answered = plugin.call('RpcAct');
  await expect(plugin.call('RpcEcho')).rejects.toMatchObject({ retryable: true, upstream: undefined });
  await startServer(undefined, undefined, port);
  expect([await answered, calls]).toEqual([{}, 1]);

  act = () => servers.pop()!.forceShutdown();
  await expect(plugin.call('RpcAct')).rejects.toMatchObject({ upstream: { code: expect.any(String) } });
});

test('a server behind mutual TLS is reached with its authority and a certificate, and only so', async () => {
  const { ca, server, client, stranger } = makeCertificates(project(), 'IP:127.0.0.1');
  const pair = { private_key: Buffer.from(server.key), cert_chain: Buffer.from(server.cert) };
  const address = await startServer('v1', ServerCredentials.createSsl(Buffer.from(ca), [pair], true));
  const files = { 'ca.crt': ca, 'client.crt': client.cert, 'client.key': client.key };
  const config = { address, ca: '${file:ca.crt}', cert: '${file:client.crt}', key: '${file:client.key}' };

  expect(await (await load(config, files)).call('RpcEcho', { small: 1 })).toEqual({ small: 1 });
  await expect(load({ address, ca })).rejects.toThrow('UNAVAILABLE');
  await expect(load({ address, ca: stranger.cert, ...client })).rejects.toThrow('certificate');
});
