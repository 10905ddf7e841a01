import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { loadPlugin, type TestPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { type Files, Project } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { Patch, Register } from './fixtures/libraries/zod.ts';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const IMPORTS = `import { defineActivity } from 'riser-host/plugin'; import * as z from 'zod';`;
const AT = '2030-01-02T03:04:05.000Z';

function withLibraries(files: Files, atEnd: (remove: () => void) => void = afterAll) {
  const made = new Project(files);
  symlinkSync(here('../../node_modules'), made.path('node_modules'));
  atEnd(() => made.remove());
  return made;
}

function loaded(made: Project, name: string, options = {}) {
  let plugin: TestPlugin;
  beforeAll(async () => void (plugin = await loadPlugin(made.path('plugins', name), options)));
  afterAll(() => plugin?.close());
  return () => plugin;
}

const failureOf = (call: Promise<unknown>) => call.then(expect.unreachable as never, (error) => error);

describe('defineActivity', () => {
  const made = withLibraries({
    'plugins/shop/index.ts': `export * from './zod.ts'; export * from './derived.ts';
      import * as others from './others.ts';
      export const { Valibot, Ark, TypeBox, OldTypeBox, ValibotLater, ArkLater, OldTypeBoxLater } = others;
      export function Typed(input: { a?: number }): string[] { return Object.keys(input); }`,
  });
  cpSync(here('fixtures/libraries'), made.path('plugins/shop'), { recursive: true });
  const shop = loaded(made, 'shop');

  test('leaves missing what is optional, beside a typed function', async () => {
    expect(await shop().call('Patch', { id: 'a', other: 1 })).toEqual({ keys: ['id', 'size'] });
    expect(await shop().call('Mini', {})).toEqual({});
    expect(await shop().call('Typed', {})).toEqual([]);
    expect(await shop().call('Ping')).toEqual({});
    expect(await shop().call('Maybe')).toBeNull();
  });

  test('takes all that the library does, though JSON Schema cannot say it', async () => {
    const input = { mail: ' A@B.CO ', code: ' aB ', count: '4', day: '2020-05-06', at: AT, big: 2n ** 60n };
    expect(await shop().call('Wide', { ...input, list: 'a,b', level: 'x', even: 2, length: 'four' })).toEqual({
      seen: ['a@b.co', 'aB', 5, 2020, ['a', 'b'], 0, 2, 5, 36],
      at: '2030-01-02T03:04:06.000Z',
      big: 2n ** 60n + 1n,
    });
  });

  test('runs an async refinement once, and retries only if it throws', async () => {
    expect(await shop().call('Register', { users: [{ name: 'a' }] })).toEqual({ lookUps: 1 });
    expect(await failureOf(shop().call('Register', { users: [{ name: 'a' }, { name: 'taken' }] }))).toMatchObject({
      code: 'bad-input',
      violations: [{ path: '/users/1/name', message: 'is taken' }],
    });
    const thrown = await failureOf(shop().call('Register', { users: [{ name: 'down' }] }));
    expect(thrown).toMatchObject({ code: 'handler-error', retryable: true });
  });

  test('masks a secret that a refinement quotes, in either direction', async () => {
    const violations = [{ path: '/token', message: '*** is revoked' }];
    const given = await failureOf(shop().call('Register', { users: [], token: 'hunter-22' }));
    expect(given).toMatchObject({ code: 'bad-input', message: '/token *** is revoked', violations });
    expect(await failureOf(shop().call('Register', { users: [] }))).toMatchObject({ code: 'bad-output', violations });
  });

  test('masks a secret as the library has transformed it', async () => {
    const failure = await failureOf(shop().call('Authorize', { header: 'Bearer hunter-23' }));
    expect(failure.message).toBe('*** is unknown');
    expect(JSON.stringify(shop().logs)).toContain('trying ***');
  });

  test.each(
    `Part Picked Extended Merged Helped Reused Rest Inferred InferredObject InferredLater ArkPart TypeBoxPart
    ValibotSpread`.split(/\s+/),
  )('keeps secret the fields that %s takes from a secret object, and no others', async (name) => {
    const failure = await failureOf(shop().call(name, { card: { pan: `4111-${name}` }, note: 'in the open' }));
    expect(failure.message).toBe('*** and in the open');
  });

  test.each(['Valibot', 'Ark', 'TypeBox', 'OldTypeBox'])('refines, transforms and fills in by %s', async (name) => {
    expect(await shop().call(name, { even: 2, name: ' abc ' })).toEqual({ even: 2, name: 3, size: 3 });
    const refused = await failureOf(shop().call(name, { even: 4711, name: 'a' }));
    expect(refused).toMatchObject({ code: 'bad-input', violations: [{ path: '/even' }] });
    expect(refused.message).not.toContain('4711');
  });

  test.each(['ValibotLater', 'ArkLater', 'OldTypeBoxLater'])('carries a Date and a bigint for %s', async (name) => {
    expect(await shop().call(name, { at: AT, big: 2n ** 60n })).toEqual({
      at: '2030-01-02T03:04:06.000Z',
      big: 2n ** 60n + 1n,
    });
  });

  test('gives a function that a test can call', async () => {
    expect(await Patch({ id: 'a' })).toEqual({ keys: ['id', 'size'] });
    await expect(Register({ users: [{ name: 'taken' }] })).rejects.toThrow('/users/0/name is taken');
  });

  test("infers the handler's types", () => {
    const flags =
      '--noEmit --ignoreConfig --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node';
    const args = [...flags.split(' '), here('fixtures/libraries/types.ts')];
    const { stdout, status } = spawnSync(here('../../node_modules/.bin/tsc'), args, { encoding: 'utf8' });
    expect({ stdout, status }).toEqual({ stdout: '', status: 0 });
  });
});

test('a field that a library fills in may be missing, and a format is what the library takes', async () => {
  const made = withLibraries(
    {
      'plugins/wide/index.ts': `${IMPORTS} import * as v from 'valibot'; import { type } from 'arktype';
      const echo = (input: unknown) => input;
      const tags = z.preprocess((given) => given ?? [], z.array(z.string()));
      export const Zod = defineActivity({ input: z.object({ page: z.number().catch(1), tags, took: z.iso.duration() }) }, echo);
      export const Valibot = defineActivity({ input: v.object({ page: v.fallback(v.number(), 1) }) }, echo);
      export const Ark = defineActivity({ input: type({ day: 'string.date.iso', url: 'string.url' }) }, echo);`,
    },
    onTestFinished,
  );
  const plugin = await loadPlugin(made.path('plugins/wide'));
  onTestFinished(() => plugin.close());
  expect(await plugin.call('Zod', { took: 'PT1.5S' })).toEqual({ page: 1, tags: [], took: 'PT1.5S' });
  expect(await plugin.call('Valibot', {})).toEqual({ page: 1 });
  const given = { day: '2020-01-01', url: 'https://example.com/?filter[status]=open' };
  expect(await plugin.call('Ark', given)).toEqual(given);
  expect(await failureOf(plugin.call('Ark', { ...given, url: 'none' }))).toMatchObject({ code: 'bad-input' });
});

test("a variable's value stays out of the recorded contracts", async () => {
  const code = (field: string) => `${IMPORTS} import { env } from 'node:process';
    export const Keyed = defineActivity({ input: z.object({ key: ${field} }) }, () => ({}));`;
  const made = withLibraries(
    { '.env': 'API_KEY=sk-live-12345', 'plugins/keyed/index.ts': code('z.literal(process.env.API_KEY)') },
    onTestFinished,
  );
  const refused = await riser(['check', '--write'], { cwd: made.dir });
  expect(refused.stdout + refused.stderr).toContain('holds the value of the variable API_KEY');
  made.write({ 'plugins/keyed/index.ts': code('z.string().default(env.API_KEY)') });
  expect((await riser(['check', '--write'], { cwd: made.dir })).status).toBe(0);
  expect(readFileSync(made.path('contracts/Keyed/0001.json'), 'utf8')).not.toContain('sk-live');
});

test('a schema that is built from a variable or a file follows it, whatever is cached', async () => {
  const made = withLibraries(
    {
      '.env': 'MOST=5',
      'plugins/sized/sizes.txt': 's m',
      'plugins/sized/index.ts': `${IMPORTS} import { readFileSync } from 'node:fs';
        const size = z.enum(readFileSync(new URL('sizes.txt', import.meta.url), 'utf8').split(' '));
        const count = z.number().max(Number(process.env.MOST)).min(Number(process.env.LEAST ?? 1));
        export const Sized = defineActivity({ input: z.object({ size, count }) }, () => ({}));`,
    },
    onTestFinished,
  );
  const changes = [{}, { '.env': 'MOST=7' }, { '.env': 'MOST=7\nLEAST=0' }, { 'plugins/sized/sizes.txt': 's m l' }];
  for (const change of changes) {
    made.write(change);
    expect((await riser(['check', '--write'], { cwd: made.dir })).status).toBe(0);
  }
  expect(
    JSON.parse(readFileSync(made.path('contracts/Sized/0004.json'), 'utf8')).contract.input.properties,
  ).toMatchObject({
    size: { enum: ['s', 'm', 'l'] },
    count: { minimum: 0, maximum: 7 },
  });
});

test('only a default that is written as a constant is recorded, and the library applies the others', async () => {
  const made = withLibraries(
    {
      'plugins/sized/index.ts': `${IMPORTS} import * as v from 'valibot'; import { type } from 'arktype';
      const [LIMITS, config] = [{ page: 20 }, { size: Number(process.env.SIZE ?? 10) }];
      const PAGE = { size: 2 * 10 };
      const echo = (input: unknown) => input;
      export const Zod = defineActivity({ input: z.object({ fixed: z.number().default(PAGE.size).describe('a'),
        read: z.number().min(10).default(Number(process.env.SIZE ?? 10)), far: z.number().default(config.size) }) }, echo);
      export const Valibot = defineActivity({ input: v.object({ fixed: v.optional(v.number(), 20),
        read: v.optional(v.number(), config.size), far: v.optional(v.number(), LIMITS.page / 2) }) }, echo);
      export const Ark = defineActivity({ input: type({ fixed: 'number = 20', read: ['number', '=', config.size],
        far: type('number').default(config.size) }) }, echo);`,
    },
    onTestFinished,
  );
  const plugin = await loadPlugin(made.path('plugins/sized'));
  onTestFinished(() => plugin.close());
  expect((await riser(['check', '--write'], { cwd: made.dir })).status).toBe(0);
  for (const name of ['Zod', 'Valibot', 'Ark']) {
    expect(await plugin.call(name, {})).toEqual({ fixed: 20, read: 10, far: 10 });
    expect(readFileSync(made.path(`contracts/${name}/0001.json`), 'utf8').match(/"default": \d+/g)).toEqual([
      '"default": 20',
    ]);
  }
});

describe('JSON that zod exported', () => {
  const Patch = z.object({
    id: z.string(),
    cents: z.int().optional(),
    tags: z.array(z.string()).optional(),
    size: z.int().default(3),
  });
  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  const MARKS = {
    Email: z.email(),
    Uuid: z.uuid(),
    Time: z.iso.datetime(),
    Day: z.iso.date(),
    Small: z.int().max(9),
    Record: z.record(z.string(), z.string()),
    Loose: z.looseObject({ a: z.string() }),
    Tree,
  };
  const made = withLibraries({
    'plugins/rows/plugin.yaml': {
      activities: {
        Output: { input: 'output.json' },
        Input: { input: z.toJSONSchema(Patch, { io: 'input' }) },
        Unbounded: { input: z.toJSONSchema(z.object({ id: z.string(), cents: z.number().optional() })) },
        ...Object.fromEntries(
          Object.entries(MARKS).map(([name, mark]) => {
            const schema = z.object({ mark: mark.optional(), cents: z.number().optional() }).meta({ title: name });
            return [name, { input: z.toJSONSchema(schema, { io: 'input' }) }];
          }),
        ),
        Zeros: { input: 'output.json', relay: false },
      },
    },
    'plugins/rows/output.json': z.toJSONSchema(Patch),
    'plugins/rows/index.ts': 'export const handle = (_name: string, input: unknown) => input;',
  });
  const rows = loaded(made, 'rows');

  test('leaves missing what is optional, unless the descriptor asks for zeros', async () => {
    expect(await rows().call('Output', { id: 'a' })).toEqual({ id: 'a', size: 3 });
    expect(await rows().call('Input', { id: 'a' })).toEqual({ id: 'a', size: 3 });
    expect(await rows().call('Unbounded', { id: 'a' })).toEqual({ id: 'a' });
    for (const name of Object.keys(MARKS)) expect(await rows().call(name, {}), name).toEqual({});
    expect(await rows().call('Zeros', { id: 'a' })).toEqual({ id: 'a', cents: 0, tags: [], size: 3 });
  });
});

describe('a descriptor that names an export', () => {
  const named = (name: string) => `./schemas.ts#${name}`;
  const made = withLibraries({
    'plugins/named/plugin.yaml': {
      activities: {
        Mixed: { input: named('Order'), output: { properties: { keys: {}, count: { type: 'integer' } } } },
        Typed: { input: './types.ts#Row', output: './types.ts#Row' },
        Asks: {},
      },
      workflows: { Ship: { input: named('Order'), output: named('Even') } },
      hooks: { Approve: { input: named('Order'), output: named('Even') } },
      triggers: { Ticks: { output: named('Even') } },
    },
    'plugins/named/schemas.ts': `${IMPORTS}
      export const Order = z.object({ id: z.string().trim().refine((id) => id !== 'no', 'is refused'), cents: z.int().optional() });
      export const Even = z.object({ n: z.int().refine((n) => n % 2 === 0, 'must be even') });`,
    'plugins/named/types.ts': `export interface Row { id: string; cents?: number }\nthrow new Error('only its types are used');`,
    'plugins/named/index.ts': `
      export const Mixed = (input) => ({ keys: Object.entries(input) });
      export const Typed = (input) => input;
      export const Asks = (input, ctx) => ctx.callHook('Approve', input);
      export async function Ticks(_, ctx) {
        await ctx.emit({ n: 1 }).catch(({ message }) => ctx.emit({ n: 2 }, { key: message }));
      }`,
    'plugins/named/workflows.ts': `export const Ship = async (order) => ({ n: order.id.length + (order.cents ?? 0) });`,
  });
  const plugin = loaded(made, 'named', { hooks: { Approve: ({ id }) => ({ n: id.length }) } });
  const refused = { code: 'bad-input', violations: [{ path: '/id', message: 'is refused' }] };

  test('refines by it, and keeps the zeros of a hand-written schema beside it', async () => {
    expect(await plugin().call('Mixed', { id: ' a ' })).toEqual({ keys: [['id', 'a']], count: 0 });
    expect(await failureOf(plugin().call('Mixed', { id: 'no' }))).toMatchObject(refused);
  });

  test('takes a type, and does not run its file', async () => {
    expect(await plugin().call('Typed', { id: 'a', other: 1 })).toEqual({ id: 'a' });
    expect(await failureOf(plugin().call('Typed', {}))).toMatchObject({ code: 'bad-input' });
  });

  test("refines a workflow's, a hook's and a trigger's payloads", async () => {
    expect(await plugin().run('Ship', { id: ' ab ' })).toEqual({ n: 2 });
    expect((await failureOf(plugin().run('Ship', { id: 'no' }))).message).toContain('/id is refused');
    expect((await failureOf(plugin().run('Ship', { id: 'a' }))).message).toContain('/n must be even');
    expect(await plugin().call('Asks', { id: ' ab ' })).toEqual({ n: 2 });
    expect((await failureOf(plugin().call('Asks', { id: 'no' }))).message).toContain('/id is refused');
    expect((await failureOf(plugin().call('Asks', { id: 'a' }))).message).toContain('/n must be even');
    expect(await plugin().listen('Ticks').next()).toEqual({ event: { n: 2 }, key: '/n must be even' });
  });
});

describe('riser check', () => {
  const files = {
    'plugins/typed/index.ts': `interface Person {
      name: string;
      age?: number;
    }
    export function Greet(input: Person): string { return input.name; }`,
    'plugins/zod/shared.ts': `import * as z from 'zod';
      export const Currency = z.enum(['EUR', 'USD']);
      export const Base = z.object({
        note: z.string().optional(),
      });`,
    'plugins/zod/index.ts': `${IMPORTS} import { Base, Currency } from './shared.ts'; import { appendFileSync } from 'node:fs';
      const Pay = z.discriminatedUnion('kind', [
        z.object({ kind: z.literal('card'), cents: z.int().max(100) }),
        z.object({ kind: z.literal('cash'), cents: z.int().max(200) }),
      ]);
      const input = Base.extend({ currency: Currency.optional(), pay: Pay, at: z.number().default(() => Date.now()),
        size: z.number().default(1) });
      export const Order = defineActivity({ input }, () => ({}));
      if (process.connected) appendFileSync(import.meta.dirname + '/imports.log', 'x');`,
    'plugins/exported/plugin.yaml': { activities: { Exported: { input: 'patch.json' } } },
    'plugins/exported/index.ts': 'export const Exported = () => ({});',
    'plugins/exported/patch.json': { required: [], properties: { cents: { type: 'number' } } },
  };
  const made = withLibraries(files);
  const check = async (dir: string, ...flags: string[]) => {
    const { status, stdout, stderr } = await riser(['check', ...flags], { cwd: dir });
    return { status, text: stdout + stderr };
  };

  test('asks how to read a new input that zod or a person may have written', async () => {
    const patch = z.toJSONSchema(z.object({ cents: z.number().optional() }), { io: 'input' });
    const plugin = (options = {}) => ({ activities: { Patch: { input: 'patch.json', ...options } } });
    const project = withLibraries(
      {
        'plugins/p/plugin.yaml': plugin(),
        'plugins/p/index.ts': 'export const Patch = () => ({});',
        'plugins/p/patch.json': patch,
      },
      onTestFinished,
    );
    expect(await check(project.dir, '--write')).toMatchObject({
      status: 1,
      text: expect.stringMatching(/plugin\.yaml:\d+.*may be zod's export.*cents as 0/s),
    });
    await expect(loadPlugin(project.path('plugins/p'))).rejects.toThrow("may be zod's export");
    project.write({ 'plugins/p/plugin.yaml': plugin({ relay: false }) });
    expect((await check(project.dir, '--write')).status).toBe(0);
    project.write({ 'plugins/p/plugin.yaml': plugin() });
    expect((await check(project.dir)).status).toBe(0);
    await (await loadPlugin(project.path('plugins/p'))).close();
  });

  test('shows a break at the line of its type, and reads schemas only when files change', async () => {
    const first = await check(made.dir, '--write');
    expect(first).toMatchObject({
      status: 0,
      text: expect.stringMatching(/Exported's input is read as hand-written.*cents as 0/),
    });
    expect(await check(made.dir)).toMatchObject({
      status: 0,
      text: expect.not.stringContaining('read as hand-written'),
    });
    expect(readFileSync(made.path('plugins/zod/imports.log'), 'utf8')).toBe('x');
    expect(existsSync(made.path('plugins/zod/types.gen.ts'))).toBe(false);

    made.write({
      'plugins/typed/index.ts': files['plugins/typed/index.ts'].replace('age?', 'age'),
      'plugins/zod/shared.ts': files['plugins/zod/shared.ts'].replace(", 'USD'", '').replace('.optional()', ''),
      'plugins/zod/index.ts': files['plugins/zod/index.ts'].replace('200', '150').replace('default(1)', 'default(2)'),
    });
    const { status, text } = await check(made.dir);
    expect(status).toBe(1);
    expect(text).toMatch(
      /plugins\/typed\/index.ts:3:7: Greet breaks .* \/age: It must now be given.*\n +witness +\{"name"/,
    );
    const places = [...text.matchAll(/plugins\/zod\/(\w+\.ts:\d+):\d+: Order breaks .*? input (\S+):/g)];
    expect(Object.fromEntries(places.map(([, place, path]) => [path, place]))).toEqual({
      '/note': 'shared.ts:4',
      '/currency': 'shared.ts:2',
      '/pay/cents': 'index.ts:4',
      '/size': 'index.ts:7',
    });
  });

  const defining = (options: string) => `${IMPORTS}\nexport const A = defineActivity({\n${options} }, () => ({}));`;
  const faulty = withLibraries({
    'plugins/map/index.ts': defining('input: z.object({\nprices: z.map(z.string(), z.number()) })'),
    'plugins/shape/index.ts': defining('input: { name: z.string() }'),
    'plugins/old/index.ts': defining('input: z.string()').replace("'zod'", "'zod/v3'"),
    'plugins/option/index.ts': defining("startToclose: '1s'"),
    'plugins/throws/index.ts': `${defining('')}\nthrow new Error('no ' + process.env.KEY + ' ' + process.env.OTHER);`,
    'plugins/throws/plugin.yaml': { config: { key: '${env:KEY}' } },
    'plugins/spins/index.ts': `${defining('')}\nfor (;;);`,
    'plugins/spins/plugin.yaml': { startTimeout: '300ms', config: { key: '${env:OTHER}' } },
    'plugins/absent/index.ts': 'export const B = () => ({});',
    'plugins/absent/plugin.yaml': 'activities:\n  B:\n    input: ./index.ts#Order',
    'plugins/good/index.ts': 'export const Good = () => ({});',
    'plugins/good/plugin.yaml': { activities: { Good: {} } },
  });

  test('refuses what cannot be a contract at its line, and only that plugin', async () => {
    const { stdout } = await riser(['check', '--write'], {
      cwd: faulty.dir,
      env: { KEY: 'hunter-22', OTHER: 'theirs' },
    });
    for (const expected of [
      /map\/index.ts:4:1: The input of A has a value of the type map, which JSON cannot carry/,
      /shape\/index.ts:3:\d+: The input of A is an object of schemas, not a schema\n +Wrap it/,
      /old\/index.ts:3:\d+: The input of A is of zod 3/,
      /option\/index.ts:3:\d+: Unknown key "startToclose".*\n +Did you mean "startToClose"/,
      /throws\/index.ts:4:\d+: The schemas in the code cannot be read: no \*\*\* undefined/,
      /spins\/index.ts: .* did not finish within 300ms/,
      /absent\/plugin.yaml:3:5: .*index.ts exports no schema or type named Order/,
      /✓ good/,
    ])
      expect(stdout).toMatch(expected);
  });
});
