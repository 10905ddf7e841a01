import { describe, expect, test } from 'vitest';
import { plugin, Project, project } from '../support/project.ts';
import { type HostProcess, serve, serveForAll } from '../support/riser.ts';

const FOREVER = 'await new Promise(() => {})';

/** What a handler does, how its call ends, and whether that costs the thread. */
const FAULTS = {
  Loop: { code: 'for (;;);', timeout: '3s', ends: 'deadline', crash: 'still blocked its thread' },
  LoopLater: {
    code: "await new Promise((resolve) => ctx.signal.addEventListener('abort', () => setTimeout(resolve, 200))); for (;;);",
    timeout: '3s',
    ends: 'deadline',
    crash: 'still blocked its thread',
  },
  Exit: { code: 'process.exit(7);', ends: 'plugin-crashed', crash: 'process.exit(7)' },
  Stray: {
    code: `setTimeout(() => { throw new Error('stray'); }); ${FOREVER}`,
    ends: 'plugin-crashed',
    crash: 'uncaught exception: stray',
  },
  Rejection: {
    code: `Promise.reject(new Error('lost')); ${FOREVER}`,
    ends: 'plugin-crashed',
    crash: 'unhandled rejection: lost',
  },
  Heap: {
    code: 'const all = []; for (;;) all.push([{}, {}, {}]) > 1000 && all.push(all.splice(0));',
    ends: 'plugin-crashed',
    crash: 'out of memory',
  },
  Never: { code: FOREVER, timeout: '3s', ends: 'deadline' },
  Circular: { code: 'const self = {}; self.self = self; return self;', ends: 'bad-output' },
  Getter: { code: "return { get field() { throw new Error('no'); } };", ends: 'bad-output' },
} as Record<string, { code: string; timeout?: string; ends: string; crash?: string }>;

describe.for(['thread', 'process'])('with %s isolation', (isolation) => {
  const handlers = Object.entries(FAULTS).map(
    ([name, { code }]) => `export async function ${name}(_input, ctx) { ${code} }`,
  );
  const code = `import { threadId } from 'node:worker_threads';
    ${handlers.join('\n')}
    export const Where = () => process.pid + '/' + threadId;
    export async function Bystander(_input, ctx) { ctx.log.info('standing by'); ${FOREVER} }
    export function BlockThenExit(_input, ctx) { ctx.log.info('blocking'); const end = Date.now() + 1000; while (Date.now() < end); process.exit(1); }`;
  const dir = new Project({
    ...plugin('faulty', code, { isolation, threads: 1, memory: '48MB' }),
    ...plugin('neighbour', 'let calls = 0; export const Count = () => ++calls;', { threads: 1 }),
  });
  let host: HostProcess;
  serveForAll(dir, (started) => (host = started));

  // The handlers run in the same code under both kinds of isolation, so a process needs only a sample of them.
  const names = isolation === 'thread' ? Object.keys(FAULTS) : ['Loop', 'Exit'];
  test.for(names)('%s gives a named error, and costs only its own plugin', async (name) => {
    const { timeout, ends, crash } = FAULTS[name]!;
    const [before, count] = [(await host.call('Where')).body, (await host.call('Count')).body];
    const since = host.logs.length;

    const { body } = await host.call(name, {}, { timeout });
    expect(body.code).toBe(ends);
    if (ends === 'plugin-crashed')
      expect(body).toMatchObject({ retryable: true, detail: expect.stringContaining(crash!) });
    if (crash) expect((await host.logged(/the plugin crashed/, since)).msg).toContain(crash);

    const after = await host.call('Where');
    expect(after.status).toBe(200);
    expect(after.body !== before, 'whether the thread is a new one').toBe(crash !== undefined);
    expect((await host.call('Count')).body).toBe(count + 1);
  });

  test('calls that shared the thread fail as retryable, and those that had not begun move', async () => {
    const since = host.logs.length;
    const begun = host.call('Bystander');
    await host.logged('standing by', since);
    const fatal = host.call('BlockThenExit');
    await host.logged('blocking', since);
    const waiting = await Promise.all([host.call('Where'), host.call('Where')]);
    expect(waiting.map(({ status }) => status)).toEqual([200, 200]);
    for (const { body } of await Promise.all([begun, fatal]))
      expect(body).toMatchObject({ code: 'plugin-crashed', retryable: true });
  });
});

test('a hang in import, setup or describe refuses that plugin, by name', async () => {
  const hanging = (name: string, code: string) =>
    plugin(name, `export const In${name} = () => 1;\n${code}`, { startTimeout: '4s' });
  const { dir } = project({
    ...hanging('import', FOREVER),
    ...hanging('setup', 'export function setup() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }'),
    ...hanging('describe', `export async function describe() { ${FOREVER} }`),
    ...plugin('healthy', 'export const Healthy = () => 1;'),
  });
  const host = await serve(dir);
  for (const phase of ['import', 'setup', 'describe']) {
    expect((await host.plugin(phase)).problems[0].message).toContain(`${phase} did not finish within 4s`);
  }
  expect((await host.call('Healthy')).status).toBe(200);
});

test('a plugin that cannot start again fails its calls promptly, and recovers when it can', async () => {
  const code = `import { existsSync } from 'node:fs';
    export function setup() { if (existsSync(import.meta.dirname + '/.down')) throw new Error('no database'); }
    export const Ping = ({ exit }) => (exit ? process.exit() : 'pong');`;
  const dir = project(plugin('fragile', code));
  const host = await serve(dir.dir);
  dir.write({ 'plugins/fragile/.down': '' });
  await host.call('Ping', { exit: true });
  expect((await host.call('Ping')).body).toMatchObject({
    code: 'plugin-unavailable',
    detail: expect.stringContaining('no database'),
  });
  dir.remove('plugins/fragile/.down');
  expect((await host.call('Ping')).body).toBe('pong');
});
