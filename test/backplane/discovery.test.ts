import { cpSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { SERVER_NAME } from '../support/certificates.ts';
import { plugin, project } from '../support/project.ts';
import { type HostOptions, HostProcess, type Json, serve } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';
import { TestConsul } from './support/consul.ts';
import { TemporalSide } from './support/temporal-side.ts';
import { DirectClient } from './support/wire.ts';

const CODE = `
import { existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
export const Greet = ({ name }) => ({ text: 'Hello, ' + name });
export async function Hold({ file }, ctx) {
  ctx.log.info('holding');
  while (!existsSync(file)) await setTimeout(20);
  return {};
}`;
const text = { type: 'string' };
const record = (properties: object, required: string[] = []) => ({ type: 'object', properties, required });
const greeter = (input: object = record({ name: text }, ['name'])) =>
  plugin('greeter', CODE, { activities: { Greet: { input, output: record({ text }) } } });
const WIDER = greeter(record({ name: text, title: text }, ['name']));
const BROKEN = greeter(record({ name: { type: 'integer' } }, ['name']));

let consul: TestConsul;
beforeAll(async () => {
  consul = await TestConsul.start();
});
afterAll(() => consul.close());

function member(service: string, { env, args = [], ...options }: HostOptions = {}): HostOptions {
  const variables = {
    BACKPLANE_CONSUL_ADDR: consul.address,
    BACKPLANE_ADVERTISE: '127.0.0.1',
    BACKPLANE_INTERNAL_PORT: '0',
    BACKPLANE_CONSUL_SESSION_TTL: '10s',
  };
  return { service, until: 'in Consul', args, env: { ...variables, ...env }, ...options };
}

function directly({ address, platformPort }: Json) {
  const client = new DirectClient(`${address}:${platformPort}`);
  onTestFinished(() => client.close());
  return client;
}

function overTemporal(service: string) {
  const side = new TemporalSide(service);
  onTestFinished(() => side.close());
  return side;
}

test('the platform finds a host, calls it both ways, and sees it leave before it drains', async () => {
  const service = uniqueQueue();
  const folder = project(greeter());
  const env = {
    BACKPLANE_INSTANCE: `${service} #1`,
    BACKPLANE_CONSUL_TAGS: 'a, b',
    BACKPLANE_CONSUL_CHECK_INTERVAL: '1s',
  };
  const host = await serve(
    folder.dir,
    member(service, { temporal: temporalAddress(), env, args: ['--drain', '100s'] }),
  );

  const [instance] = await consul.serving(service);
  const [manifest] = await consul.manifests(service);
  expect(instance).toMatchObject({ id: `${service} #1`, service, version: manifest.version, address: '127.0.0.1' });
  expect(instance.transports).toContainEqual({ name: 'temporal', connected: true });
  expect(manifest.entry.Key).toBe(`backplane/services/${service}/manifests/${manifest.version}`);
  const served = await fetch(`${host.url}/v1/manifest`, { headers: { accept: 'application/x-protobuf' } });
  expect(Buffer.from(await served.arrayBuffer()).toString('base64')).toBe(manifest.entry.Value);
  const [session] = await consul.get(`session/info/${instance.entry.Session}`);
  expect(session).toMatchObject({ Name: expect.stringMatching(/ #1#\w{10}$/), Behavior: 'delete', LockDelay: 1e6 });
  await expect
    .poll(async () => (await consul.get('agent/checks'))[`service:${instance.id}`])
    .toMatchObject({ Status: 'passing', Output: expect.stringMatching(/gRPC.*success/), ServiceTags: ['a', 'b'] });

  const [{ name }] = manifest.activities;
  const client = directly(instance);
  expect((await client.run(`${service}.${name}`, { name: 'A' })).output).toEqual({ text: 'Hello, A' });
  expect(await overTemporal(service).call(name, { name: 'B' })).toEqual({ text: 'Hello, B' });

  const held = client.run(`${service}.Hold`, { file: folder.path('release') }, { deadlineMs: 100_000 });
  await host.logged('holding');
  const stopped = host.stop();
  await host.logged('left Consul');
  expect(await consul.instances(service)).toEqual([]);
  expect(await consul.get(`session/info/${session.ID}`)).toEqual([]);
  await expect.poll(() => consul.get(`catalog/service/${service}`)).toEqual([]);
  await expect.poll(async () => (await client.run(`${service}.Greet`, { name: 'C' })).code).toBe(14);
  folder.write({ release: '' });
  expect([await held, await stopped]).toEqual([{ code: 0, output: {} }, 0]);
  expect(await consul.manifests(service)).toHaveLength(1);
});

test('each change of the contracts, a roll-back too, is a new and later version', async () => {
  const service = uniqueQueue();
  const folder = project(greeter());
  const host = await serve(folder.dir, member(service));
  for (const files of [WIDER, greeter()]) {
    const since = host.logs.length;
    folder.write(files);
    await host.reload();
    await host.logged('in Consul', since);
  }
  await host.reload();
  const manifests = await consul.manifests(service);
  expect(manifests.map(({ activities }) => activities[0].input.fields.length)).toEqual([1, 2, 1]);
  expect(manifests.every(({ entry }) => entry.CreateIndex === entry.ModifyIndex)).toBe(true);
  expect((await consul.instances(service))[0].version).toBe(manifests[2].version);
});

test('a new host takes over its id, and the one that it displaced leaves it alone', async () => {
  const service = uniqueQueue();
  const { dir } = project(greeter());
  const options = member(service, { env: { BACKPLANE_INSTANCE: service } });
  const first = await serve(dir, options);
  const second = await serve(dir, options);
  await first.logged(/give each its own BACKPLANE_INSTANCE/);
  await first.stop();
  expect(await consul.serving(service)).toMatchObject([{ platformPort: (await second.logged('gRPC port open')).port }]);
  expect(await consul.manifests(service)).toHaveLength(1);
});

test('Consul is reached with a client certificate, and only if its own is trusted', async () => {
  const { ca, client, stranger } = consul.certificates;
  const service = uniqueQueue();
  const { dir } = project(greeter());
  const envOf = (trusted: string) => ({
    BACKPLANE_CONSUL_ADDR: consul.tlsAddress,
    BACKPLANE_CONSUL_TLS_CA: trusted,
    BACKPLANE_CONSUL_TLS_CERT: client.cert,
    BACKPLANE_CONSUL_TLS_KEY: client.key,
    BACKPLANE_CONSUL_TLS_SERVER_NAME: SERVER_NAME,
  });
  const wary = await serve(dir, member(service, { env: envOf(stranger.cert), until: 'ready' }));
  await wary.logged(/not in Consul.*certificate/);
  await serve(dir, member(service, { env: envOf(ca) }));
  expect(await consul.serving(service)).toHaveLength(1);
});

describe('a rolling upgrade under load', () => {
  /** Calls as the platform does: on Temporal with three attempts, and directly with the next instance after UNAVAILABLE. */
  async function startLoad(service: string) {
    const temporal = overTemporal(service);
    const clients = new Map<string, DirectClient>();
    const load = { isOn: true, direct: 0, durable: 0, failures: [] as unknown[] };
    const input = { name: 'load' };
    let instances = await consul.serving(service);
    async function watchConsul() {
      for (; load.isOn; await sleep(250)) instances = await consul.serving(service);
    }
    async function callDirectly() {
      for (const instance of load.direct % 2 ? instances : instances.toReversed()) {
        if (!clients.has(instance.id)) clients.set(instance.id, directly(instance));
        const answer = await clients.get(instance.id)?.run(`${service}.Greet`, input);
        if (answer.code !== 14) return answer.output ?? answer;
      }
      return 'no instance took the call';
    }
    async function keepCalling(kind: 'direct' | 'durable', call: () => Promise<Json>) {
      for (; load.isOn; await sleep(20)) {
        const output = await call().catch((error) => error);
        if (output.text === 'Hello, load') load[kind] += 1;
        else load.failures.push(output);
      }
    }
    const callers = [0, 1].flatMap(() => [
      keepCalling('direct', callDirectly),
      keepCalling('durable', () => temporal.call('Greet', input, 3)),
    ]);
    const watching = watchConsul();
    const stop = async () => {
      load.isOn = false;
      await Promise.all([watching, ...callers]);
      return load.failures;
    };
    onTestFinished(async () => {
      await stop();
    });
    const goesOn = async () => {
      const { direct, durable } = load;
      await expect.poll(() => load.direct > direct + 4 && load.durable > durable + 2).toBe(true);
    };
    const finds = async (host: HostProcess) => {
      const { port } = await host.logged('gRPC port open');
      await expect.poll(() => instances.map(({ platformPort }) => platformPort)).toContain(port);
    };
    return { goesOn, finds, stop };
  }

  test('stalls on a breaking revision, and fails no call on the way to the next good one', async () => {
    const service = uniqueQueue();
    const options = member(service, { temporal: temporalAddress(), args: ['--strict'] });
    const old = project(greeter());
    const oldHosts = await Promise.all([serve(old.dir, options), serve(old.dir, options)]);
    const releaseOf = (files: object) => {
      const release = project({ ...files });
      cpSync(old.path('contracts'), release.path('contracts'), { recursive: true });
      return release.dir;
    };
    const load = await startLoad(service);
    await load.goesOn();
    const before = await consul.manifests(service);

    const refused = new HostProcess(releaseOf(BROKEN), options);
    expect([await refused.exited, refused.stderr]).toEqual([1, expect.stringMatching(/--strict[^]*Greet/)]);
    await load.goesOn();
    expect(await consul.manifests(service)).toEqual(before);
    expect(await consul.serving(service)).toHaveLength(2);

    const next = releaseOf(WIDER);
    for (const host of oldHosts) {
      await load.finds(await serve(next, options));
      expect(await host.stop()).toBe(0);
      await load.goesOn();
    }
    expect(await load.stop()).toEqual([]);
    const newest = (await consul.manifests(service)).at(-1);
    expect(newest.activities[0].input.fields).toHaveLength(2);
    expect((await consul.serving(service)).map(({ version }) => version)).toEqual([newest.version, newest.version]);
  }, 240_000);
});

test('a host serves while Consul is down, and is back in it under the same version after a restart', async () => {
  const service = uniqueQueue();
  const host = await serve(project(greeter()).dir, member(service));
  const [before] = await consul.manifests(service);
  await consul.stop();
  await host.logged(/not in Consul/);
  expect((await host.request('/healthz/readiness')).status).toBe(200);
  await consul.start();
  await expect.poll(() => consul.serving(service)).toMatchObject([{ version: before.version }]);
  expect(await consul.manifests(service)).toMatchObject([{ entry: { Value: before.entry.Value } }]);
  await consul.stop();
  expect(await host.stop()).toBe(0);
});
