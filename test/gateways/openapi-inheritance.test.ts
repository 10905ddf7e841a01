import { existsSync } from 'node:fs';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { releasedRiser } from '../../scripts/setup/release.js';
import { type Files, Project, project } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';
import { echoing, HIERARCHIES, integer, record, ref, text } from './hierarchies.ts';
import { json, Upstream } from './support.ts';

const withDefaults = {
  openapi: '3.2.0',
  components: {
    schemas: {
      Cat: record({ kind: text, lives: integer }, { required: ['kind'] }),
      Dog: record({ kind: text, bark: text }, { required: ['kind'] }),
      Other: record({ kind: { not: { enum: ['Cat', 'Dog'] } }, legs: integer }),
      Tool: record({ kind: text }, { discriminator: { propertyName: 'kind', defaultMapping: 'Gadget' } }),
      Saw: { $ref: '#/components/schemas/Tool', properties: { teeth: integer } },
      Gadget: { allOf: [ref('Tool')], properties: { volts: integer } },
    },
  },
  paths: echoing({
    Pet: {
      oneOf: [ref('Cat'), ref('Dog'), ref('Other')],
      discriminator: { propertyName: 'kind', defaultMapping: 'Other' },
    },
    Tool: ref('Tool'),
  }),
};

const subtypes = Array.from({ length: 100 }, (_, n) => [
  `Large${n}`,
  { allOf: [ref('Large'), record({ [`f${n}`]: text })] },
]);
const withManyPaths = {
  openapi: '3.0.3',
  components: {
    schemas: { Large: record({ kind: text }, { discriminator: 'kind' }), ...Object.fromEntries(subtypes) },
  },
  paths: {
    ...echoing({ Large: ref('Large') }),
    ...Object.fromEntries(Array.from({ length: 400 }, (_, n) => [`/${n}`, {}])),
  },
};

let upstream: Upstream;
const projects: Project[] = [];
const plugins: Record<string, Awaited<ReturnType<typeof loadPlugin>>> = {};

beforeAll(async () => {
  upstream = await Upstream.start();
  const { three, two } = HIERARCHIES;
  for (const [name, files] of Object.entries({
    Three: three,
    Two: two,
    New: { 'api.json': withDefaults },
    Many: { 'api.json': withManyPaths },
  })) {
    const config = { document: 'api.json', baseUrl: upstream.url };
    projects.push(new Project({ 'plugin.yaml': { name: name.toLowerCase(), uses: 'openapi', config }, ...files }));
    plugins[name] = await loadPlugin(projects.at(-1)!.dir);
  }
});
afterAll(async () => {
  await Promise.all(Object.values(plugins).map((plugin) => plugin.close()));
  for (const each of projects) each.remove();
  upstream.close();
});

async function exchange(operation: string, request: unknown, reply: unknown) {
  upstream.reply = json(reply);
  const [plugin, name] = operation.split(' ');
  const { body, mismatches } = await plugins[plugin!]!.call<Json>(plugin! + name!, { body: request });
  return { sent: JSON.parse(upstream.last.body.toString()), body, mismatches };
}

const person = { kind: 'Person', name: 'Ada', mail: 'a@b.co' };
const robot = { kind: 'Robot', model: 'T', age: '7' };
const poodle = { kind: 'Dog', breed: 'poodle', curls: 9 };

test.each<[string, object]>([
  ['Three Member', person],
  ['Three Member', robot],
  ['Three Member', { kind: 'Member', name: 'Plain' }],
  ['Three Member', { ...person, kind: 'Employee', desk: { floor: 2 }, boss: { ...person, boss: robot } }],
  ['Three Person', { ...person, kind: 'Employee', desk: { floor: 2 } }],
  ['Three Robot', robot],
  ['Three Described', person],
  ['Three Extended', { ...person, since: 'May' }],
  ['Three Team', { list: [person, robot], map: { a: person }, maybe: robot }],
  ['Three Team', { maybe: null }],
  ['Three Untagged', person],
  ['Three Untagged', { pet: poodle }],
  ['Three Shape', { kind: 'round', radius: 1 }],
  ['Three Shape', { kind: 'disc', radius: 1 }],
  ['Three Shape', { kind: 'square', side: 1 }],
  ['Three Shape', { kind: 'star', points: 5 }],
  ['Three Shape', { kind: 'odd', edges: 7 }],
  ['Three Shape', { kind: 'Oval', width: 7 }],
  ['Three SavedShape', { kind: 'round', radius: 1, id: 'a' }],
  ['Three Cornered', { kind: 'square', side: 1 }],
  ['Three Pet', poodle],
  ['Three Pet', { kind: 'Poodle', curls: 9 }],
  ['Three Picked', poodle],
  ['Three Event', { kind: 'off', name: 'a', code: 1 }],
  ['Three Started', { kind: 'on', name: 'a', at: 'noon' }],
  ['Three Either', { right: 'a' }],
  ['Three Job', { kind: 'PRINT_JOB', pages: 1, data: { paper: 'A4', free: true } }],
  ['Three Job', { kind: 'MAIL', to: 'Ada' }],
  ['Three Job', { to: 'Ada' }],
  ['Three Note', { kind: 'Memo', to: 'Ada' }],
  ['Three Memo', { kind: 'Memo', to: 'Ada' }],
  ['Two Member', person],
  ['Two Member', { kind: '#Shop.Robot', model: 'T' }],
  ['New Pet', { kind: 'Cat', lives: 9 }],
  ['New Pet', { kind: 'Ant', legs: 6 }],
  ['New Pet', { legs: 6 }],
  ['New Tool', { kind: 'Saw', teeth: 9 }],
  ['New Tool', { kind: 'Torch', volts: 9 }],
  ['New Tool', { volts: 9 }],
])('%s keeps the fields of %j both ways, and no others', async (operation, value) => {
  const stray = { ...value, stray: 1 };
  expect(await exchange(operation, stray, stray)).toEqual({ sent: value, body: value, mismatches: undefined });
});

test('an answer is read by the subtype that its tag picks', async () => {
  const reply = { kind: 'Person', age: '41', model: 'T', pin: '1234' };
  expect(await exchange('Three Member', person, reply)).toEqual({
    sent: person,
    body: { kind: 'Person', age: 41 },
    mismatches: [{ path: '/body/mail', message: 'is required' }],
  });
  expect((await exchange('New Pet', {}, { kind: 'Ant', legs: '6', lives: 1 })).body).toEqual({ kind: 'Ant', legs: 6 });
});

test('a tag that names no subtype loses nothing in an answer, and no declared field in a request', async () => {
  const value = { kind: 'person', mail: 'a@b.co' };
  expect(await exchange('Three Member', { ...value, stray: 1 }, { ...value, stray: 1 })).toEqual({
    sent: value,
    body: { ...value, stray: 1 },
    mismatches: [{ path: '/body/kind', message: expect.stringContaining('"Person"') }],
  });
});

test('a request is held to its base alone, and leaves out what is read-only in a subtype', async () => {
  const value = { kind: 'Employee', age: 'old' };
  expect((await exchange('Three Member', { ...value, id: 'a', badge: 'b' }, person)).sent).toEqual(value);
  await expect(exchange('Three Member', { mail: 'a@b.co' }, person)).rejects.toMatchObject({ code: 'bad-input' });
});

test('a family that is too large to describe keeps all its fields', async () => {
  const value = { kind: 'Large99', f99: 'a', stray: 1 };
  expect(await exchange('Many Large', value, value)).toEqual({ sent: value, body: value, mismatches: undefined });
});

test('a subtype that cannot be read costs neither the operation nor a field', async () => {
  const photo = { kind: 'Photo', width: 1 };
  expect(await exchange('Three File', photo, photo)).toMatchObject({ sent: photo, body: photo });
});

test('the contracts that the release recorded pass the gate, as a new subtype does and a lost field does not', async () => {
  const misread = { ...text, pattern: '\\A[[:alpha:]]+\\z' };
  const mail = { ...text, format: 'email' };
  const path = { name: 'name', in: 'path', schema: { ...text, pattern: '^projects/[^/]+$' } };
  const others = {
    openapi: '3.1.0',
    paths: {
      '/a/{+name}': { get: { parameters: [path] } },
      '/b/{name=projects/*}:pause': { get: { parameters: [path] } },
      '/c/{proxy+}': { get: {} },
      ...echoing({
        Loose: record({ misread, mail, count: { type: 'integer', format: 'int32', enum: ['1'] } }),
        Tested: record(
          { a: text, b: { not: mail } },
          JSON.parse(`{ "if": ${JSON.stringify(record({ a: mail }))}, "then": { "required": ["c"] } }`),
        ),
        Keyed: { type: 'object', patternProperties: { '\\Ax': integer }, additionalProperties: false },
      }),
    },
  };
  const config = { document: 'api.json', baseUrl: 'http://127.0.0.1:9' };
  const files = Object.entries({ ...HIERARCHIES, others: { 'api.json': others } }).flatMap(([name, own]) =>
    Object.entries({ ...own, 'plugin.yaml': { uses: 'openapi', config } }).map(([file, content]) => [
      `plugins/${name}/${file}`,
      content,
    ]),
  );
  const folder = project(Object.fromEntries(files) as Files);
  const check = async (bin?: string) => {
    const { status, stdout, stderr } = await riser(['check', '--write'], { cwd: folder.dir, bin });
    expect(status, stdout + stderr).toBe(0);
  };

  await check(releasedRiser());
  for (const name of ['ThreeMember', 'TwoMember', 'GeneratedA0', 'OthersTested'])
    expect(existsSync(folder.path(`contracts/${name}`))).toBe(true);
  await check();
  const grown: Json = structuredClone(HIERARCHIES.three['api.json']);
  grown.components.schemas.Hexagon = { allOf: [ref('Shape'), record({ cells: integer })] };
  grown.components.schemas.Drone = { allOf: [ref('Robot'), record({ rotors: integer })] };
  folder.write({ 'plugins/three/api.json': grown });
  await check();

  delete grown.components.schemas.Person.allOf[1].properties.age;
  folder.write({ 'plugins/three/api.json': grown });
  const { stdout } = await riser(['check'], { cwd: folder.dir });
  expect(stdout).toMatch(/ThreeMember breaks callers of revision \d: output \/body\/age: The field was removed/);
});
