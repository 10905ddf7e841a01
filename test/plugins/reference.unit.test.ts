// What is written twice, once for the program and once for people, must not drift apart.
import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { FAILURES } from '../../src/common/failure.ts';
import { descriptorJsonSchema, keysAt } from '../../src/plugins/descriptor/format.ts';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test('the published descriptor schema is current (npm run schemas)', () => {
  expect(JSON.parse(read('schemas/plugin.schema.json'))).toEqual(descriptorJsonSchema());
});

test('the published descriptor schema accepts an example and refuses a slip', () => {
  const validate = new Ajv().compile(JSON.parse(read('schemas/plugin.schema.json')));
  expect(validate(parse(read('plugins/passwords/plugin.yaml')))).toBe(true);
  expect(validate({ activities: { Send: { startToClose: 30 } } })).toBe(false);
  expect(validate({ activity: { send: {} } })).toBe(false);
});

test('the docs have every descriptor key', () => {
  const page = read('docs/plugins.md') + read('docs/adopting.md');
  for (const key of [...keysAt([]), ...keysAt(['activities', 'Name'])])
    expect(page).toMatch(new RegExp(`\`${key}[\`.]`));
});

test('the docs have every failure, with its status', () => {
  const rows = [...read('docs/errors.md').matchAll(/^\| `([a-z-]+)` +\| (\d+) +\| (yes|no) /gm)];
  expect(
    Object.fromEntries(rows.map(([, code, status, retryable]) => [code, [Number(status), retryable === 'yes']])),
  ).toEqual(
    Object.fromEntries(Object.entries(FAILURES).map(([code, { status, retryable }]) => [code, [status, retryable]])),
  );
});
