import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { type Files, project } from '../support/project.ts';
import { serve } from '../support/riser.ts';
import { answer, json, Upstream } from './support.ts';

let upstream: Upstream;
let elsewhere: Upstream;

beforeAll(async () => {
  [upstream, elsewhere] = await Promise.all([Upstream.start(), Upstream.start()]);
});
beforeEach(() => [upstream, elsewhere].forEach((server) => server.reset()));
afterAll(() => [upstream, elsewhere].forEach((server) => server.close()));

async function load(config: object, files: Files = {}) {
  const plugin = await loadPlugin(project({ 'plugin.yaml': { name: 'api', uses: 'openapi', config }, ...files }).dir);
  onTestFinished(() => plugin.close());
  return plugin;
}

const returning = (schema: unknown) => ({ 200: { content: { 'application/json': { schema } } } });
const openapi = (paths: object, rest: object = {}) => ({ openapi: '3.1.0', paths, ...rest });

test('2.0: the server, collection formats, form fields, files, x-nullable and security', async () => {
  const list = (name: string, place: string, collectionFormat?: string) => ({
    name,
    in: place,
    type: 'array',
    items: { type: 'integer' },
    collectionFormat,
  });
  const document = {
    swagger: 2,
    host: new URL(upstream.url).host,
    schemes: ['http'],
    basePath: '/v2',
    produces: ['application/xml'],
    securityDefinitions: { login: { type: 'basic' } },
    security: [{ login: [] }],
    parameters: { tags: list('tags', 'formData', 'multi') },
    paths: {
      '/pets': {
        get: {
          produces: ['application/json'],
          parameters: [
            list('a', 'query'),
            list('b', 'query', 'multi'),
            list('c', 'query', 'tsv'),
            list('d', 'header', 'pipes'),
          ],
          responses: {
            200: { schema: { properties: { owner: { allOf: [{ type: 'string' }], 'x-nullable': true } } } },
          },
        },
        post: {
          parameters: [{ $ref: '#/parameters/tags' }, { name: 'kind', in: 'formData', type: 'string', enum: ['cat'] }],
        },
        put: {
          parameters: [{ name: 'photo', in: 'formData', type: 'file' }],
          responses: { 200: { schema: { type: 'file' } } },
        },
      },
    },
  };
  const api = await load(
    { document: 'api.json', security: { login: { username: 'a', password: 'b' } } },
    { 'api.json': document },
  );

  upstream.reply = json({ owner: null });
  const both = [1, 2];
  expect(await api.call('ApiGetPets', { query: { a: both, b: both, c: both }, headers: { d: both } })).toMatchObject({
    body: { owner: null },
  });
  expect(upstream.last).toMatchObject({
    url: '/v2/pets?a=1,2&b=1&b=2&c=1%092',
    headers: { d: '1|2', authorization: 'Basic YTpi' },
  });
  await api.call('ApiPostPets', { body: { tags: both, kind: 'cat' } });
  expect(upstream.last.body.toString()).toBe('tags=1&tags=2&kind=cat');
  await expect(api.call('ApiPostPets', { body: { kind: 'dog' } })).rejects.toMatchObject({ code: 'bad-input' });
  expect(await api.call('ApiPutPets', { body: { photo: btoa('purr') } })).toMatchObject({
    body: btoa('{"owner":null}'),
  });
  expect(upstream.last.body.toString()).toMatch(/filename="photo"[^]*\r\npurr\r\n/);
});

test('a document in several files is followed, and learned again when any of them changes', async () => {
  const pet = (properties: object) => ({ properties, $defs: { name: { type: 'string' } } });
  const made = project({
    'plugins/api/plugin.yaml': { uses: 'openapi', config: { document: '../../spec/api.yaml', baseUrl: upstream.url } },
    'spec/api.yaml':
      '\uFEFFopenapi: 3.1\r\npaths:\r\n  /pet: { $ref: paths/pet.yaml }\r\n  /lost: { $ref: lost.yaml }\r\n',
    'spec/paths/pet.yaml': { get: { responses: returning({ $ref: '../pet.json' }) } },
    'spec/pet.json': pet({ name: { $ref: '#/$defs/name' } }),
  });
  const host = await serve(made.dir);
  upstream.reply = json({ name: 'Rex', age: 3 });
  expect((await host.call('ApiGetPet')).body.body).toEqual({ name: 'Rex' });
  expect((await host.plugin('api')).skipped).toEqual([
    { operation: '/lost', reason: expect.stringContaining('lost.yaml does not exist') },
  ]);

  made.write({ 'spec/pet.json': pet({ name: { $ref: '#/$defs/name' }, age: { type: 'integer' } }) });
  await host.reload();
  expect((await host.call('ApiGetPet')).body.body).toEqual({ name: 'Rex', age: 3 });
});

test('include and exclude choose by id, name, path or tag, and one that matches nothing is pointed out', async () => {
  const paths = {
    '/a': { get: { operationId: 'list_a', tags: ['public'] }, delete: { operationId: 'drop_a', tags: ['public'] } },
    '/b': { get: { operationId: 'list_b' }, post: { operationId: 'make_b' }, put: { operationId: 'put_b' } },
  };
  const choice = {
    include: ['tag:public', 'ApiListB', 'make_*'],
    exclude: ['DELETE *', 'drop_c'],
    operations: { make_b: { name: 'bake' } },
  };
  const api = await load({ document: 'api.json', baseUrl: upstream.url, ...choice }, { 'api.json': openapi(paths) });
  expect(api.activities).toEqual(['ApiListA', 'ApiListB', 'ApiBake']);
  expect(api.skipped).toEqual([
    { operation: 'drop_c', reason: '"exclude" names it, but the source has no such operation' },
  ]);
});

test('a tagged answer keeps its tag when its enums are opened, and overlapping branches are no fault', async () => {
  const kind = (name: string, field: string) => ({
    required: ['kind'],
    properties: { kind: { enum: [name] }, [field]: { enum: ['a'] } },
  });
  const overlapping = { oneOf: [{ type: 'integer' }, { type: 'number' }] };
  const paths = {
    '/pet': {
      get: {
        responses: returning({
          properties: { pet: { oneOf: [kind('cat', 'purr'), kind('dog', 'bark')] }, weight: overlapping },
        }),
      },
    },
  };
  const api = await load({ document: 'api.json', baseUrl: upstream.url }, { 'api.json': openapi(paths) });
  upstream.reply = json({ pet: { kind: 'dog', bark: 'new', purr: 'a' }, weight: 3 });
  expect((await api.call<{ body: unknown }>('ApiGetPet')).body).toEqual({
    pet: { kind: 'dog', bark: 'new' },
    weight: 3,
  });
});

test('a fetched document reaches no file and no other origin', async () => {
  const local = project({ 'secret.json': { const: 'secret' } });
  const get = ($ref: string) => ({ get: { responses: returning({ $ref }) } });
  const paths = {
    '/own': get('own.json'),
    '/file': get(`file://${local.path('secret.json')}`),
    '/other': get(`${elsewhere.url}/s.json`),
  };
  upstream.reply = (response, request) => json(request.url === '/api.json' ? openapi(paths) : {})(response, request);
  const api = await load({ document: `${upstream.url}/api.json` });
  expect(api.activities).toEqual(['ApiGetOwn']);
  expect(api.skipped.map(({ reason }) => reason)).toEqual(Array(2).fill(expect.stringContaining('nor on its origin')));
  expect(elsewhere.seen).toEqual([]);
});

test('a fetched document neither gets the credentials of another origin nor sends them to one', async () => {
  const securitySchemes = {
    oauth: { type: 'oauth2', flows: { clientCredentials: { tokenUrl: `${elsewhere.url}/token` } } },
  };
  const rest = { servers: [{ url: elsewhere.url }], security: [{ oauth: [] }], components: { securitySchemes } };
  upstream.reply = json(openapi({ '/a': { get: {} } }, rest));
  const config = {
    document: `${upstream.url}/api.json`,
    headers: { 'x-key': 'key' },
    security: { oauth: { clientId: 'a', clientSecret: 'b' } },
  };

  await expect(load(config)).rejects.toThrow('set "baseUrl"');
  const api = await load({ ...config, baseUrl: upstream.url });
  await expect(api.call('ApiGetA')).rejects.toThrow('set "tokenUrl"');
  expect(elsewhere.seen).toEqual([]);
  await load({ ...config, baseUrl: elsewhere.url });
  expect(upstream.seen.map(({ headers }) => headers['x-key'])).toEqual(['key', 'key', undefined]);
});

test('the service is still called, by a new host, while its document is out of reach', async () => {
  const { dir } = project({
    'plugins/api/plugin.yaml': { uses: 'openapi', config: { document: elsewhere.url, baseUrl: upstream.url } },
  });
  elsewhere.reply = json(openapi({ '/a': { get: {} } }));
  await (await serve(dir)).stop();
  elsewhere.reply = answer(502);
  const host = await serve(dir, { args: ['--strict'] });
  expect((await host.call('ApiGetA')).body.status).toBe(200);
  expect((await host.plugin('api')).problems).toMatchObject([
    { outage: true, message: expect.stringContaining('answered 502') },
  ]);
});

test.each([
  [{ document: 'api.json', baseURL: 'http://127.0.0.1:9' }, /plugin.yaml:\d+:\d+: config.baseURL is not/],
  [{}, 'config.document is required'],
  [{ document: 'gone.yaml' }, 'gone.yaml does not exist'],
  [{ document: 'plugin.yaml' }, 'is not OpenAPI 2.0, 3.0, 3.1 or 3.2'],
  [{ document: 'api.json' }, 'set "baseUrl"'],
  [{ document: 'api.json', security: { key: 'k' } }, 'security.key is not a scheme'],
])('the config %j is refused with its remedy', async (config, message) => {
  await expect(load(config, { 'api.json': openapi({ '/a': { get: {} } }) })).rejects.toThrow(message);
});

test('uses stands in place of main', async () => {
  const { dir } = project({ 'plugin.yaml': 'uses: openapi\nmain: index.ts\n' });
  await expect(loadPlugin(dir)).rejects.toThrow(/plugin.yaml:2:1: "main" cannot stand beside "uses"/);
});

test('a field with the format password is a secret, also where the upstream repeats it', async () => {
  const schema = { type: 'object', properties: { pin: { type: 'string', format: 'password' } } };
  const post = {
    operationId: 'login',
    requestBody: { content: { 'application/json': { schema } } },
    responses: returning(schema),
  };
  const plugin = await load(
    { document: './api.json', baseUrl: upstream.url },
    { 'api.json': JSON.stringify(openapi({ '/login': { post } })) },
  );
  upstream.reply = answer(401, {}, 'wrong pin hunter2');
  await expect(plugin.call('ApiLogin', { body: { pin: 'hunter2' } })).rejects.toThrow('wrong pin ***');
});

test("an access token is renewed before it expires, with the client's credentials in the body if so set", async () => {
  const securitySchemes = { oauth: { type: 'oauth2', flows: { clientCredentials: { tokenUrl: '/token' } } } };
  const document = openapi({ '/a': { get: {} } }, { security: [{ oauth: [] }], components: { securitySchemes } });
  const oauth = { clientId: 'a b', clientSecret: 'se&cr=et', clientAuth: 'body', tokenUrl: `${elsewhere.url}/token` };
  const api = await load(
    { document: 'api.json', baseUrl: upstream.url, security: { oauth } },
    { 'api.json': document },
  );
  const lives = [0.000001, '0.000001', 3600];
  elsewhere.reply = (response, request) =>
    json({ access_token: `token-${elsewhere.seen.length}`, expires_in: lives.shift() })(response, request);

  for (let calls = 0; calls < 4; calls++) await api.call('ApiGetA');
  expect(upstream.seen.map(({ headers }) => headers.authorization)).toEqual(
    [1, 2, 3, 3].map((grant) => `Bearer token-${grant}`),
  );
  expect(elsewhere.last.headers.authorization).toBeUndefined();
  expect(elsewhere.last.body.toString()).toBe('grant_type=client_credentials&client_id=a+b&client_secret=se%26cr%3Det');
});
