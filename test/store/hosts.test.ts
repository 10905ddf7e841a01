import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, riser } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const DIFFERENT = /have different stores/;

let s3: S3Server;
beforeAll(async () => void (s3 = await S3Server.start()));
const started: HostProcess[] = [];
const root = new Project();
afterAll(async () => {
  await Promise.all([s3.close(), ...started.map((host) => host.stop())]);
  root.remove();
});

const storageOf = async (host: HostProcess) => {
  const { status, body } = await host.request('/healthz/readiness');
  return [status, body.storage];
};

function hostsOfOneQueue({ env } = s3) {
  const service = uniqueQueue();
  const dir = root.path(service);
  const files = Object.entries(plugin('echo', 'export const Echo = () => ({ said: 1 });'));
  root.write(Object.fromEntries(files.map(([name, content]) => [join(service, name), content])));
  const launch = (...args: string[]) => {
    started.push(new HostProcess(dir, { temporal: temporalAddress(), service, args, env }));
    return started.at(-1)!;
  };
  const start = async (...args: string[]) => {
    const host = launch(...args);
    await host.logged('ready');
    return host;
  };
  return { dir, launch, start };
}

test.concurrent('hosts with state folders of their own are both told, and go on serving', async () => {
  const { dir, start } = hostsOfOneQueue();
  const [own, other] = [join(dir, '.riser'), root.path(uniqueQueue())];
  const [first, second] = await Promise.all([start(), start('--strict', '--state-dir', other)]);
  for (const host of [first, second]) {
    const { level, msg } = await host.logged(DIFFERENT);
    expect(level).toBe('error');
    for (const part of [own, other, '--store']) expect(msg).toContain(part);
    expect(await storageOf(host)).toEqual([200, 'different']);
  }
  expect((await riser(['ls', '--url', first.url])).stdout).toMatch(DIFFERENT);
  expect((await second.run('Echo')).body).toEqual({ said: 1 });
});

test.concurrent(
  '--strict starts beside hosts of its store, is refused beside others, and is not held back by the dead',
  async () => {
    const { launch, start } = hostsOfOneQueue();
    const { store, folder } = s3.newStore();
    // The server's own folder is the same store under another name.
    const hosts = await Promise.all([
      start('--strict', '--store', store, '--state-dir', root.path(uniqueQueue())),
      start('--strict', '--store', folder),
    ]);
    const other = s3.newStore().store;
    const refused = launch('--strict', '--store', other);
    expect(await refused.exited).toBe(1);
    expect(refused.stderr).toContain(`different stores: this one has ${other}, and `);
    for (const { logs } of hosts)
      expect(logs.filter(({ msg }) => DIFFERENT.test(msg) && !msg.includes(other))).toEqual([]);

    for (const host of hosts) host.child.kill('SIGKILL');
    await Promise.all(hosts.map(({ exited }) => exited));
    rmSync(folder, { recursive: true });
    const lone = await start('--strict', '--store', folder);
    expect(await storageOf(lone)).toEqual([200, undefined]);
    expect(lone.logs.filter(({ level }) => level === 'error')).toEqual([]);
  },
);

test.concurrent(
  'a host whose store is down starts, says so, serves what needs none, and sees it come back',
  async ({ onTestFinished }) => {
    const server = await S3Server.start();
    onTestFinished(() => server.close());
    const { store } = server.newStore();
    await server.stop();
    const host = await hostsOfOneQueue(server).start('--strict', '--store', store);
    expect(await host.logged(/cannot be written \(ECONNREFUSED\)/)).toMatchObject({ level: 'error', store });
    expect(await storageOf(host)).toEqual([200, 'unavailable']);
    expect((await host.request('/v1/status')).body.store).toMatchObject({ name: store, problems: [{}] });
    expect((await host.run('Echo')).body).toEqual({ said: 1 });
    const named = { retryable: true, detail: expect.stringContaining(store) };
    expect((await host.request('/v1/audit')).body).toMatchObject({ code: 'storage-unavailable', ...named });
    const paused = await riser(['pause', 'Echo', '--url', host.url]);
    expect([paused.status, paused.stderr]).toEqual([1, expect.stringContaining(store)]);

    await server.start();
    await host.logged('the store works again');
    expect(await storageOf(host)).toEqual([200, undefined]);
    expect(JSON.stringify(host.logs)).not.toContain(s3.env.AWS_SECRET_ACCESS_KEY);
  },
);
