// Reads a request as a server would, by the raw document and with the platform's own parsers. None of the gateway's code is used.
import assert from 'node:assert/strict';
import type { IncomingHttpHeaders } from 'node:http';

// oxlint-disable-next-line typescript/no-explicit-any -- a raw document and a generated input have any shape
export type Raw = any;

export interface Received {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** An operation as its document writes it, with the references of its parameters and body followed. */
export interface RawOperation {
  readonly method: string;
  readonly path: string;
  readonly id: string | undefined;
  readonly parameters: Raw[];
  readonly mediaTypes: string[];
  readonly written: Raw;
}

/** What a `$ref` inside the document names. */
export function targetOf(document: Raw, reference: string): Raw {
  const keys = decodeURIComponent(reference).split('/').slice(1);
  return keys.reduce((parent, key) => parent[key.replaceAll('~1', '/').replaceAll('~0', '~')], document);
}

export function follow(document: Raw, value: Raw): Raw {
  return value?.$ref ? follow(document, targetOf(document, value.$ref)) : value;
}

export function operationsIn(document: Raw): RawOperation[] {
  return Object.entries<Raw>(document.paths).flatMap(([path, item]) =>
    ['get', 'put', 'post', 'delete', 'options', 'head', 'patch']
      .filter((method) => item[method])
      .map((method) => {
        const {
          operationId,
          parameters = [],
          requestBody,
          consumes = document.consumes ?? ['application/json'],
        } = item[method];
        return {
          method: method.toUpperCase(),
          path,
          id: operationId,
          parameters: [...parameters, ...(item.parameters ?? [])].map((each) => follow(document, each)),
          mediaTypes: requestBody ? Object.keys(follow(document, requestBody).content) : consumes,
          written: item[method],
        };
      }),
  );
}

/** Throws unless the request says just what the input does. */
export async function checkRequest(
  operation: RawOperation,
  input: Raw,
  request: Received,
  isSwagger: boolean,
): Promise<void> {
  const url = new URL(request.url, 'http://127.0.0.1');
  const [template = '', fixedQuery] = operation.path.split('?');
  assert.equal(request.method, operation.method);
  const segments = template
    .split('/')
    .map((segment) => segment.replace(/\{(.+?)\}/g, (_, name) => String(input.path[name])));
  assert.deepEqual(url.pathname.split('/').map(decodeURIComponent), segments);

  const pairs = Object.entries(input.query ?? {}).flatMap(([name, value]) => {
    const parameter = operation.parameters.find((each) => each.in === 'query' && each.name === name);
    return queryPairs(parameter, value, isSwagger);
  });
  assert.deepEqual([...url.searchParams].sort(byName), [...new URLSearchParams(fixedQuery), ...pairs].sort(byName));
  for (const [name, value] of Object.entries(input.headers ?? {}))
    assert.equal(request.headers[name.toLowerCase()], String(value));
  assert.ok(request.headers['idempotency-key']);
  await checkBody(operation, input.body, request);
}

function byName([a = '']: string[], [b = '']: string[]): number {
  return a.localeCompare(b);
}

function queryPairs({ name, style, explode, collectionFormat }: Raw, value: Raw, isSwagger: boolean): string[][] {
  if (value === null) return [];
  if (typeof value !== 'object') return [[name, String(value)]];
  const isExploded = isSwagger ? collectionFormat === 'multi' : (explode ?? true);
  if (Array.isArray(value)) return isExploded ? value.map((item) => [name, String(item)]) : [[name, value.join()]];
  return Object.entries(value).map(([key, member]) => [
    style === 'deepObject' ? `${name}[${key}]` : key,
    String(member),
  ]);
}

async function checkBody({ mediaTypes }: RawOperation, given: Raw, { headers, body }: Received): Promise<void> {
  if (given === undefined) return assert.equal(body.length, 0);
  const contentType = headers['content-type'] ?? '';
  const [mediaType = ''] = contentType.split(';');
  assert.ok(mediaTypes.includes(mediaType), `${mediaType} is not one of ${mediaTypes.join(', ')}`);
  if (mediaType === 'application/json') return assert.deepEqual(JSON.parse(body.toString()), given);
  if (!mediaType.includes('form'))
    return assert.equal(body.toString(mediaType.endsWith('octet-stream') ? 'base64' : 'utf8'), given);

  const form = await new Response(body, { headers: { 'content-type': contentType } }).formData();
  const arrived = await Promise.all(
    [...form].map(async ([name, part]) => [
      name,
      typeof part === 'string' ? part : Buffer.from(await part.arrayBuffer()).toString('base64'),
    ]),
  );
  const textOf = (item: Raw): string => (typeof item === 'string' ? item : (item.data ?? JSON.stringify(item)));
  const fields = Object.entries<Raw>(given).filter(([, value]) => value !== null);
  assert.deepEqual(
    arrived,
    fields.flatMap(([name, value]) => [value].flat().map((item) => [name, textOf(item)])),
  );
}
