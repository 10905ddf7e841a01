import { expect, test } from 'vitest';
import { compile, programOf } from '../support/compile.ts';

const text = { type: 'string' };
const properties = {
  upload: { ...text, format: 'binary' },
  encoded: { ...text, contentEncoding: 'base64' },
  text,
  card: { type: 'object', properties: { id: text } },
  other: { type: 'object', properties: { title: text } },
  any: {},
};

const flowOf = (reply: object) => ({
  triggers: { t: { route: { path: 'x', body: { type: 'object', properties } } } },
  steps: { sent: { after: ['t'], reply } },
});

test.for([
  ["'image/png'", 't.body.upload', true],
  ["'text/csv'", 't.body.upload', true],
  ['t.body.upload.type', 't.body.upload', true],
  ["'application/json'", 't.body.upload', false],
  ["'image/png'", 't.body.encoded', true],
  ["'text/plain'", 't.body.encoded', false],
  ["'text/csv'", 'base64.decode(t.body.text)', true],
  ["'image/svg+xml'", 't.body.text', false],
  ["'image/png'", 't.body.card', true],
  ["'application/octet-stream'", 't.body.card', false],
  ["'image/png'", 't.body.any', false],
] as const)('under the type %s, whether the plan sends %s as a file is %s', ([type, body, isFile]) => {
  const { plan } = programOf(flowOf({ headers: { 'Content-Type': type }, body })).triggers[0]!;
  expect(plan.steps[0]!.action).toMatchObject({ isFile: isFile || undefined });
  expect(plan.format === 4).toBe(isFile);
});

test.for([
  [{ file: 't.body.upload', body: 1 }, 'either a body or a file'],
  [{ file: 't.body.upload', stream: 'sse' }, 'cannot be an item of a stream'],
  [{ file: 't.body.upload', status: 204 }, 'a 204 has no content'],
  [{ file: ['t.body.upload'] }, 'a file cannot be a list'],
  [{ file: null }, 'a file cannot be null'],
  [{ file: 't.body.other' }, 'needs the field id or base64'],
  [{ file: { id: 't.body.text', base64: 't.body.text' } }, 'either id or base64'],
  [{ file: { base64: 't.body.text', filename: 't.body.text' } }, 'has no field filename'],
  [{ file: { id: 7 } }, 'must be a string'],
  [{ file: "'logo.png'" }, 'is not base64'],
  [{ headers: { 'content-type': "'image/png'" }, body: 't.body.other' }, 'needs the field id or base64'],
] as const)('the reply %j is refused', ([reply, cause]) => {
  expect(compile(flowOf(reply)).problems.map(({ message }) => message)).toEqual([expect.stringContaining(cause)]);
});
