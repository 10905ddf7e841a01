// What the gateway writes and reads: charsets, answers that cannot be read, paths with slashes, and OpenAPI 3.2.
import { deflateRawSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import type { OperationMapping } from '../../src/gateways/openapi/plan.ts';
import { PathTemplate } from '../../src/gateways/openapi/request.ts';
import { Project } from '../support/project.ts';
import type { Json } from '../support/riser.ts';
import { integer, record, text } from './hierarchies.ts';
import { answer, json, Upstream } from './support.ts';

const FORM = 'application/x-www-form-urlencoded';
const QUEUE = 'projects/p/queues/q';

const item = record({ name: text });
const content = (type: string, schema: unknown = item) => ({ content: { [type]: { schema } } });
const getting = (operationId: string, ...parameters: object[]) => ({ get: { operationId, parameters } });
const posting = (operationId: string, requestBody: object) => ({ post: { operationId, requestBody } });
const answering = (operationId: string, responses: object) => ({ get: { operationId, responses } });
const named = (rest: object = {}, pattern?: string) => ({
  name: 'name',
  in: 'path',
  schema: { ...text, pattern },
  ...rest,
});
const whole = (type: string, schema: unknown) => ({ name: 'all', in: 'querystring', ...content(type, schema) });
const lines = { content: { 'application/jsonl': { $ref: '#/components/mediaTypes/Lines' } } };

const document = {
  openapi: '3.2.0',
  $self: 'https://docs.example/api/openapi',
  components: {
    securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'x-key' } },
    schemas: { Count: integer },
    mediaTypes: { Lines: { itemSchema: record({ n: integer }) } },
  },
  paths: {
    '/json': answering('json', { 200: content('application/json'), 204: {} }),
    '/text': answering('text', { 200: content('text/plain', text) }),
    '/latin/json': posting('latinJson', content('application/json; charset=ISO-8859-15')),
    '/latin/text': posting('latinText', content('text/plain;charset="iso-8859-15"', text)),
    '/latin/form': posting('latinForm', content(`${FORM}; charset=ISO-8859-15`)),
    '/japanese': posting('japanese', content('text/plain; charset=Shift_JIS', text)),

    '/pattern/{name}': getting('pattern', named({}, '^projects/[^/]+/queues/[^/]+$')),
    '/reserved/{name}': getting('reserved', named({ allowReserved: true })),
    '/plus/{+name}:pause': getting('plus', named()),
    '/rule/{name=projects/*/queues/*}:pause': getting('rule', named()),
    '/greedy/{name+}': getting('greedy'),
    '/{name}/azure': getting('azure', named({ 'x-ms-skip-url-encoding': true })),
    '/one/{name}': getting('one', named({}, '^[^/]+$|.*')),
    '/arn/{name}': getting('arn', named({}, '^arn:aws:[a-z]+/.+$')),
    '/find?key=1': getting('find', { name: 'q', in: 'query', allowReserved: true }),

    '/methods': {
      query: { operationId: 'query', requestBody: content('application/json') },
      additionalOperations: { COPY: { security: [{ '#/components/securitySchemes/key': [] }] }, CONNECT: {} },
    },
    '/form?v=1': getting('form', whole(FORM, record({ a: text, b: { type: 'array' }, v: text }))),
    '/selector': getting('selector', whole('application/jsonpath', text)),
    '/filter': getting('filter', whole('application/json', item)),
    '/cookie': getting('cookie', { name: 'c', in: 'cookie', style: 'cookie' }),
    '/lines': { post: { operationId: 'lines', requestBody: lines, responses: { 200: lines } } },
    '/self': posting(
      'self',
      content(
        'application/json',
        record({ a: { $ref: 'openapi#/components/schemas/Count' }, b: { $ref: '/api/shared/b.json' } }),
      ),
    ),
  },
};

let upstream: Upstream;
let folder: Project;
let api: Awaited<ReturnType<typeof loadPlugin>>;

beforeAll(async () => {
  upstream = await Upstream.start();
  folder = new Project({
    'plugin.yaml': {
      name: 'api',
      uses: 'openapi',
      config: { document: 'api.json', baseUrl: upstream.url, security: { key: 'k' } },
    },
    'api.json': document,
    'shared/b.json': { $ref: 'https://docs.example/api/openapi#/components/schemas/Count' },
  });
  api = await loadPlugin(folder.dir);
});
beforeEach(() => upstream.reset());
afterAll(async () => {
  await api.close();
  folder.remove();
  upstream.close();
});

const call = (name: string, input?: object) => api.call<Json>(`Api${name}`, input);
const bytes = (latin: string) => Buffer.from(latin, 'latin1');

async function sent(name: string, input: object) {
  await call(name, input);
  return upstream.last;
}

async function read(name: string, type: string, body: string | Buffer, status = 200, headers = {}) {
  upstream.reply = answer(status, { 'content-type': type, ...headers }, body);
  const output = await call(name);
  return [output.body, ...(output.mismatches ?? []).map(({ path, message }: Json) => `${path} ${message}`)];
}

describe('charsets', () => {
  const utf16 = (value: string) => Buffer.from(value, 'utf16le');

  test.each<[string, (wrap: (inner: string) => string) => Buffer]>([
    ['', (wrap) => Buffer.from(wrap('café 5€'))],
    [';charset=ISO-8859-15', (wrap) => bytes(wrap('caf\xE9 5\xA4'))],
    ['; v=1; CHARSET="Windows-1252"', (wrap) => bytes(wrap('caf\xE9 5\x80'))],
    ['; charset=iso8859_15', (wrap) => bytes(wrap('caf\xE9 5\xA4'))],
    ['; charset=us-ascii', (wrap) => Buffer.from(wrap('café 5€'))],
    ['; charset=utf-16', (wrap) => utf16(wrap('café 5€')).swap16()],
    ['', (wrap) => Buffer.from(`\uFEFF${wrap('café 5€')}`)],
    ['; charset=UTF-16', (wrap) => utf16(`\uFEFF${wrap('café 5€')}`)],
  ])('%#: JSON, text and errors are read by "%s"', async (parameters, encode) => {
    const asJson = encode((inner) => `{"name":"${inner}"}`);
    expect(await read('Json', `application/json${parameters}`, asJson)).toEqual([{ name: 'café 5€' }]);
    expect(await read('Text', `text/plain${parameters}`, encode(String))).toEqual(['café 5€']);
    await expect(read('Text', `text/plain${parameters}`, encode(String), 400)).rejects.toThrow('café 5€');
  });

  test('a request is written in the charset of its media type, or refused', async () => {
    expect((await sent('LatinText', { body: 'é€' })).body).toEqual(bytes('\xE9\xA4'));
    expect((await sent('LatinJson', { body: { name: 'é€' } })).body).toEqual(bytes('{"name":"\xE9\xA4"}'));
    expect(JSON.parse((await sent('LatinJson', { body: { name: 'é😀' } })).body.toString('ascii'))).toEqual({
      name: 'é😀',
    });
    expect((await sent('LatinForm', { body: { name: 'é €' } })).body.toString()).toBe('name=%E9%20%A4');
    expect((await sent('Japanese', { body: '日本' })).body.toString('hex')).toBe('93fa967b');
    await expect(call('LatinText', { body: '日本' })).rejects.toThrow('its charset iso-8859-15 lacks');
  });
});

describe('a successful answer is no failure', () => {
  const JSON_TYPE = 'application/json';
  const notJson = '/body is not JSON, and is given as text';

  test.each<[Parameters<typeof read>, unknown[]]>([
    [
      ['Text', 'text/plain; charset=x-none', 'é'],
      ['é', '/body is in the unknown charset x-none, and was read as utf-8'],
    ],
    [
      ['Json', JSON_TYPE, bytes('{"name":"\xE9"}')],
      [{ name: '\uFFFD' }, '/body is not valid utf-8'],
    ],
    [
      ['Json', JSON_TYPE, '{"name":'],
      ['{"name":', notJson],
    ],
    [
      ['Json', JSON_TYPE, '{}\n{}'],
      ['{}\n{}', notJson],
    ],
    [
      ['Json', JSON_TYPE, '{},"mismatches":[]'],
      ['{},"mismatches":[]', notJson],
    ],
    [
      ['Json', 'text/html', '<p>Log in'],
      ['<p>Log in', notJson],
    ],
    [
      ['Text', 'text/html', '<p>'],
      ['<p>', '/body is an HTML page, which the document does not list'],
    ],
    [
      ['Json', 'image/png', bytes('\x89PNG\0')],
      [btoa('\x89PNG\0'), '/body is not text, and is given in base64'],
    ],
    [
      ['Json', JSON_TYPE, ' \n'],
      [undefined, '/body is required'],
    ],
    [['Json', JSON_TYPE, '', 204], [undefined]],
    [['Json', JSON_TYPE, '{"name":1.10}'], [{ name: '1.10' }]],
    [
      ['Json', JSON_TYPE, '{"job":1}', 202],
      [{ job: 1 }, '/status is not a status that the document lists'],
    ],
    [['Json', JSON_TYPE, '{"name":"a","job":1}', 201], [{ name: 'a' }]],
    [['Json', JSON_TYPE, deflateRawSync('{}'), 200, { 'content-encoding': 'deflate' }], [{}]],
    [['Json', JSON_TYPE, gzipSync(gzipSync('{}')), 200, { 'content-encoding': 'gzip, GZIP' }], [{}]],
    [
      ['Json', JSON_TYPE, '{}', 200, { 'content-encoding': 'gzip' }],
      [{}, expect.stringContaining('cannot be decoded as gzip')],
    ],
  ])('%#', async (given, expected) => {
    expect(await read(...given)).toEqual(expected);
  });
});

describe('paths', () => {
  test.each([
    ['Pattern', QUEUE, `/pattern/${QUEUE}`],
    ['Pattern', 'projects/a%2Fb?/queues/#:é', '/pattern/projects/a%252Fb%3F/queues/%23%3A%C3%A9'],
    ['Reserved', 'a:b@/c%2Fd%/?#\\', '/reserved/a:b@/c%2Fd%25/%3F%23%5C'],
    ['Reserved', 'a/b:delete', '/reserved/a/b%3Adelete'],
    ['Plus', QUEUE, `/plus/${QUEUE}:pause`],
    ['Rule', QUEUE, `/rule/${QUEUE}:pause`],
    ['Greedy', 'a/b c.txt', '/greedy/a/b%20c.txt'],
    ['Azure', '/subscriptions/s', '/subscriptions/s/azure'],
    ['One', 'a/b', '/one/a%2Fb'],
    ['Arn', 'arn:aws:role/a', '/arn/arn%3Aaws%3Arole%2Fa'],
  ])('%s takes %s', async (operation, name, url) => {
    expect((await sent(operation, { path: { name } })).url).toBe(url);
  });

  test.each([
    '',
    '..',
    'a/..',
    'a/./b',
    '/a',
    'a/',
    'a//b',
    'a/%2e%2E/b',
    'a%2F..',
    'a/%252e./b',
    'a\\..\\b',
    'a/..;/b',
    '..?',
  ])('%j is refused where slashes belong', async (name) => {
    for (const operation of ['Reserved', 'Plus', 'Greedy'])
      await expect(call(operation, { path: { name } })).rejects.toThrow('another path');
    expect(upstream.seen).toEqual([]);
  });

  test('a value must have the shape that is declared, and the name in the braces still fills one segment', async () => {
    for (const [operation, path] of [
      ['Rule', { name: 'projects/p' }],
      ['Plus', {}],
    ] as const)
      await expect(call(operation, { path })).rejects.toMatchObject({ code: 'bad-input' });
    expect((await sent('Plus', { path: { '+name': 'a/b' } })).url).toBe('/plus/a%2Fb:pause');
  });

  test('a value with slashes is refused, or stays below its place however often it is decoded', () => {
    const units = ['.', '..', '/', '\\', '?', '#', '%', '%2e', '%2F', '%25', '2e', 'a', 'a/a', '\t', ';'];
    const value = fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
    const property = fc.property(value, fc.boolean(), (name, allowReserved) => {
      const parameters = [{ name: 'name', place: 'path', style: 'simple', slashes: 'inner', allowReserved }];
      const plan = { path: '/a/{name}/z', parameters } as unknown as OperationMapping;
      let path: string;
      try {
        path = new PathTemplate(plan, new URL('http://127.0.0.1:9')).fill({ name });
      } catch (error) {
        expect((error as Error).message).toContain('another path');
        return;
      }
      expect(new URL(path, 'http://127.0.0.1:9').pathname).toBe(path);
      expect(path).toMatch(/^\/a(?:\/[^/?#\\]+)+\/z$/);
      for (let round = 0; round < 3; round++) {
        path = path.replace(/%[\da-f]{2}/gi, (byte) => String.fromCharCode(parseInt(byte.slice(1), 16)));
        expect(path.split(/[/\\;]/).slice(0, 3)).not.toContain('..');
        expect(path).not.toMatch(/[/\\]\.\.?[/\\]/);
      }
    });
    fc.assert(property, { seed: 19, numRuns: 1000 });
  });

  test('allowReserved keeps what is percent-encoded, which still cannot replace a fixed parameter', async () => {
    expect((await sent('Find', { query: { q: 'a/b%2Fc%2 &d' } })).url).toBe('/find?key=1&q=a/b%2Fc%252%20%26d');
    expect((await sent('Find', { query: { q: { '%6Bey': 2 } } })).url).toBe('/find?key=1');
  });
});

describe('3.2', () => {
  test('QUERY and additional methods', async () => {
    const { method, body } = await sent('Query', { body: { name: 'a' } });
    expect([method, body.toString()]).toEqual(['QUERY', '{"name":"a"}']);
    expect(await sent('CopyMethods', {})).toMatchObject({ method: 'COPY', headers: { 'x-key': 'k' } });
    await expect(call('ConnectMethods')).rejects.toThrow('ApiConnectMethods');
  });

  test.each([
    ['Form', { a: 'a + b', b: [1, 2], v: '2' }, '/form?v=1&a=a%20%2B%20b&b=1&b=2'],
    ['Selector', '$.a[1]&b', '/selector?%24.a%5B1%5D%26b'],
    ['Filter', { name: 'a' }, '/filter?%7B%22name%22%3A%22a%22%7D'],
    ['Filter', undefined, '/filter'],
  ])('a query string that is one value: %s %j', async (operation, query, url) => {
    expect((await sent(operation, { query })).url).toBe(url);
  });

  test('the style cookie encodes nothing, and starts no other cookie', async () => {
    expect((await sent('Cookie', { cookies: { c: { a: 'x%2C y!', b: 1 } } })).headers.cookie).toBe('a=x%2C y!; b=1');
    for (const c of ['a; admin=1', 'a\r\nb', { 'admin=1,': 1 }])
      await expect(call('Cookie', { cookies: { c } })).rejects.toThrow('a cookie cannot carry');
  });

  test('a sequence is a list of its items, both ways', async () => {
    const body = [{ n: 1 }, { n: 2 }];
    for (const reply of [
      answer(200, { 'content-type': 'application/jsonl' }, '{"n":1,"x":0}\r\n\n{"n":"2"}'),
      answer(200, { 'content-type': 'application/json-seq' }, '\x1E{"n":\n1}\n\x1E{"n":2}\n'),
      json(body),
    ]) {
      upstream.reply = reply;
      expect((await call('Lines', { body })).body).toEqual(body);
    }
    expect(upstream.last.body.toString()).toBe('{"n":1}\n{"n":2}\n');
  });

  test('references start from $self', async () => {
    await expect(call('Self', { body: { a: 'x', b: 'y' } })).rejects.toThrow(
      /\/body\/a must be an integer.*\/body\/b must/,
    );
  });
});
