import { execFileSync } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { type HostProcess, serveForAll } from '../support/riser.ts';

/** What Node's `NODE_MODULE` macro expands to, so that no headers are needed. */
const ADDON = `
struct node_module { int version; unsigned flags; void *handle; const char *file; void (*init)(void); void *rest[4]; };
extern void node_module_register(void *);
static void init(void) {}
static struct node_module module = { ${process.versions.modules}, 0, 0, "old.c", init, { 0, "old" } };
__attribute__((constructor)) static void announce(void) { node_module_register(&module); }`;

const eager = (name: string, word: string) => `import addon from '../../old.node';
  export const ${name} = ({ ms = 0, exit }) => {
    if (exit) process.exit(3);
    for (const end = Date.now() + ms; Date.now() < end; );
    return { word: '${word}', addon: typeof addon, pid: process.pid };
  };`;
const lazy = (word: string) => `export const Lazy = ({ exit }) =>
  exit ? process.exit(3) : { word: '${word}', addon: typeof require('./lazy.node') };`;

const dir = new Project({
  'old.c': ADDON,
  ...plugin('one', eager('One', 'first'), { threads: 4 }),
  ...plugin('two', eager('Two', 'first'), { threads: 4, isolation: 'process' }),
  ...plugin('lazy', lazy('first')),
  ...plugin('failing', `${eager('Failing', '')}\nexport function setup() { throw new Error('no database'); }`),
  ...plugin('plain', 'export const Plain = () => process.pid;'),
});
// Like most C++ libraries, it is not unloaded when its thread ends.
const linking = process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : ['-Wl,-z,nodelete'];
execFileSync('cc', ['-shared', '-fPIC', '-nostdlib', ...linking, '-o', 'old.node', 'old.c'], { cwd: dir.dir });
copyFileSync(dir.path('old.node'), dir.path('plugins/lazy/lazy.node'));

let host: HostProcess;
serveForAll(dir, (started) => (host = started));
const output = async (name: string, input?: object) => (await host.call(name, input)).body;

test('a plugin with an old-style addon moves to a process, and no other does', async () => {
  expect(await output('One')).toMatchObject({ addon: 'object' });
  expect((await output('One')).pid).not.toBe(await output('Plain'));
  expect(await host.plugin('one')).toMatchObject({ isolation: 'process', problems: [] });
  expect(await host.plugin('plain')).toMatchObject({ isolation: 'thread' });
  expect(host.logs.filter(({ msg }) => msg.includes('crashed'))).toEqual([]);
});

test.for(['One', 'Two'])('%s serves calls that would take several threads, and those behind a crash', async (name) => {
  const answers = await Promise.all([100, 100, 100].map((ms) => output(name, { ms })));
  expect(answers).toMatchObject(Array.from(answers, () => ({ addon: 'object' })));
  expect(await output(name, { exit: true })).toMatchObject({ code: 'plugin-crashed' });
  expect(await output(name)).toMatchObject({ addon: 'object' });
});

test('it reloads, also if a handler was the first to load the addon', async () => {
  expect(await output('Lazy')).toEqual({ word: 'first', addon: 'object' });
  await output('Lazy', { exit: true });
  expect(await output('Lazy')).toEqual({ word: 'first', addon: 'object' });
  dir.write({ 'plugins/one/index.ts': eager('One', 'second'), 'plugins/lazy/index.ts': lazy('second') });
  await host.reload();
  expect([await output('One'), await output('Lazy')]).toMatchObject([{ word: 'second' }, { word: 'second' }]);
});

test('one that cannot start is refused for its own reason', async () => {
  expect((await host.plugin('failing')).problems).toMatchObject([{ message: expect.stringContaining('no database') }]);
});
