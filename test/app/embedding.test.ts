import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startHost } from 'riser-host';
import { createClient } from 'riser-host/client';
import { loadPlugin } from 'riser-host/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { plugin, project } from '../support/project.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const CODE = `import { appendFileSync } from 'node:fs';
const note = (line) => appendFileSync(import.meta.dirname + '/life.log', line + '\\n');
export const setup = () => note('setup');
export const teardown = () => note('teardown');
export function Double({ n }, ctx) {
  ctx.log.info('doubling', { n });
  ctx.heartbeat(n, 'half');
  return { n: n * 2, unit: ctx.config.unit, attempt: ctx.info.attempt, resumed: ctx.heartbeatDetails };
}`;
const FILES = plugin('maths', CODE, {
  config: { unit: 'm' },
  activities: { Double: { input: { type: 'object', properties: { n: { type: 'integer' } } } } },
});

describe('an embedded host', () => {
  test('takes direct and durable calls, from its program and from a client', async () => {
    const host = await startHost({
      dir: project(FILES).dir,
      port: 0,
      temporal: temporalAddress(),
      service: uniqueQueue(),
      logLevel: 'silent',
    });
    onTestFinished(() => host.stop());
    await host.ready;
    const client = createClient({ url: host.url });
    for (const caller of [host, client]) {
      expect(await caller.call('Double', { n: 2 })).toMatchObject({ n: 4 });
      expect(await caller.run('Double', { n: 3 })).toMatchObject({ n: 6 });
      await expect(caller.call('Double', { n: 'x' })).rejects.toMatchObject({
        name: 'CallError',
        code: 'bad-input',
        violations: [{ path: '/n' }],
      });
      expect(await caller.activities()).toMatchObject([{ name: 'Double', plugin: 'maths' }]);
      expect(await caller.reload()).toMatchObject([{ name: 'maths', status: 'loaded' }]);
    }
  });

  test('lets its program end once it has stopped', async () => {
    const options = {
      dir: project(FILES).dir,
      port: 0,
      temporal: temporalAddress(),
      service: uniqueQueue(),
      logLevel: 'silent',
    };
    const program = `const host = await (await import('riser-host')).startHost(${JSON.stringify(options)});
      await host.ready;
      console.log((await host.run('Double', { n: 21 })).n + '');
      await host.stop();`;
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program]);
    expect(stdout).toBe('42\n');
  });

  test.for(['thread', 'process'])(
    'ends an idle %s after its teardown, and starts another on demand',
    async (isolation) => {
      const dir = project(plugin('maths', CODE, { isolation, threads: 1 }));
      const host = await startHost({ dir: dir.dir, port: false, temporal: false, idleMs: 200, logLevel: 'silent' });
      onTestFinished(() => host.stop());
      const life = () => dir.contentsOf('plugins').match(/^(setup|teardown)$/gm);
      await expect.poll(life).toEqual(['setup', 'teardown']);
      expect(await host.call('Double', { n: 1 })).toMatchObject({ n: 2 });
      await expect.poll(life).toEqual(['setup', 'teardown', 'setup', 'teardown']);
      await expect.poll(async () => (await host.plugins())[0]?.threads).toBe(0);
    },
  );
});

describe('the test kit', () => {
  test('calls a plugin through its decoders, with the ctx that the test gives', async () => {
    const maths = await loadPlugin(project(FILES).path('plugins/maths'), { config: { unit: 'km' } });
    onTestFinished(() => maths.close());
    const beats: unknown[] = [];
    const options = { attempt: 3, heartbeatDetails: [1], onHeartbeat: (...details: unknown[]) => beats.push(details) };

    expect(await maths.call('Double', { other: 1 }, options)).toEqual({ n: 0, unit: 'km', attempt: 3, resumed: [1] });
    expect(beats).toEqual([[0, 'half']]);
    expect(maths.logs).toMatchObject([{ level: 'info', msg: 'doubling', n: 0 }]);
    await expect(maths.call('Double', { n: 1.5 })).rejects.toMatchObject({ code: 'bad-input', retryable: false });
    await expect(maths.call('Triple')).rejects.toMatchObject({ code: 'unknown-activity' });
  });

  test('keeps big integers exact, as an embedded host does', async () => {
    const schema = { properties: { id: { type: 'integer', 'x-bigint': true } } };
    const activities = { Next: { input: schema, output: schema } };
    const dir = project(plugin('ids', 'export const Next = ({ id }) => ({ id: id + 1n });', { activities }));
    const ids = await loadPlugin(dir.path('plugins/ids'));
    const host = await startHost({ dir: dir.dir, port: false, temporal: false, logLevel: 'silent' });
    onTestFinished(() => ids.close().then(() => host.stop()));
    for (const caller of [ids, host])
      expect(await caller.call('Next', { id: 2n ** 60n })).toEqual({ id: 2n ** 60n + 1n });
  });

  test('refuses what a host would refuse', async () => {
    const dir = project({ ...FILES, 'plugins/maths/index.ts': 'export const double = () => 1;' });
    await expect(loadPlugin(dir.path('plugins/maths'))).rejects.toThrow(/plugin.yaml:\d+:\d+: Double has no handler/);
  });
});
