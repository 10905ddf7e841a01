import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bytesOf, jsonOf } from '../../../src/flows/json.ts';
import { InputDecoder } from '../../../src/flows/public/decoder.ts';
import { Codec } from '../../../src/plugins/threads/inside/codec.ts';
import type { Outbox } from '../../../src/plugins/threads/inside/outbox.ts';
import type { MismatchReport } from '../../../src/plugins/threads/protocol.ts';
import { DecodeError, type Schema } from '../../../src/schema/contract.ts';
import { rebased } from '../../../src/schema/keywords.ts';
import { read, record } from '../../schema/decoders.ts';
import { schemas } from '../../schema/generators/schemas.ts';
import { valuesOf } from '../../schema/generators/values.ts';

const RUNS = { seed: Number(process.env.SEED ?? 7), numRuns: Number(process.env.RUNS ?? 60), endOnFailure: true };
const PADDING = ' '.repeat(8000);
const DEEP = '['.repeat(256) + ']'.repeat(256);
const ODD_VALUES = ['-0', '-1e-400', '1e400', '9007199254740993', '1e18', '1.0', '0.12345678901234567891', DEEP, '{'];

/** Sends each text by both paths, which must agree on all that the thread accepts. Gives how many that was. */
function compare(
  route: Schema | undefined,
  contract: object,
  texts: readonly (string | Buffer)[],
  isField = false,
): number {
  const reports: MismatchReport[] = [];
  const outbox = { send: (report: MismatchReport) => reports.push(report) } as unknown as Outbox;
  const codec = new Codec({ name: 'Take', handler: 'Take', contract: JSON.stringify(contract) }, outbox);
  const observe = (take: () => unknown) => {
    let outcome: unknown;
    try {
      outcome = take();
    } catch (error) {
      if (!(error instanceof DecodeError)) throw error;
      outcome = error.violations;
    }
    vi.runAllTimers();
    const counts = reports.splice(0).flatMap(({ found }) => found);
    return { outcome, counts: new Set(counts) };
  };
  const decoder = new InputDecoder({ part: 'body', schema: route });
  const inputWith = (body: unknown) => (isField ? { a: body, b: 'ab' } : body);
  return texts.filter((text) => {
    const bytes = Buffer.concat([Buffer.from(text), Buffer.from(PADDING)]);
    const body = decoder.unchecked(bytes);
    const checked = body && codec.checkBody(body.sent, body.checkFor(inputWith(body))!);
    if (!checked) return false;
    const onMainThread = bytesOf(jsonOf(inputWith(decoder.readHere({ as: 'json', bytes }))));
    expect(
      observe(() => checked.read()),
      String(text),
    ).toStrictEqual(observe(() => codec.readInput(onMainThread)));
    return true;
  }).length;
}

function fakeTimers() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
}

test("a body that a plugin's thread accepts passes the route, and gives the handler the same input", () => {
  fakeTimers();
  const seen = { sent: 0, accepted: 0 };
  const pairing = fc.constantFrom('same', 'same', 'other', 'no body schema', 'no input schema');
  const property = fc.property(
    schemas(),
    schemas(),
    pairing,
    fc.boolean(),
    fc.nat(),
    (one, other, kind, relay, seed) => {
      const [first, second] = [one, other].map((schema) => read(schema, { origin: 'imported' }));
      const input = kind === 'no input schema' ? undefined : kind === 'other' ? second : first;
      const texts = [0, 0.08].flatMap((faults) =>
        fc.sample(valuesOf(first, { faults }), { seed, numRuns: 4 }).map((value) => JSON.stringify(value)),
      );
      const odd = (at: number) => ODD_VALUES[(seed + at) % ODD_VALUES.length]!;
      const all = [
        ...texts,
        ...texts.map((text, at) => text.replace(/(?<=[:,[])-?\d[\d.e+-]*/, odd(at))),
        ...texts.map((text, at) => text.replace(/}$/, `,"unknown":${odd(at)}}`)),
      ];
      seen.sent += 2 * all.length;
      const route = kind === 'no body schema' ? undefined : first;
      const outer = input && record({ a: rebased(input, '#/properties/a') });
      seen.accepted += compare(route, { input, relay }, all) + compare(route, { input: outer, relay }, all, true);
    },
  );
  fc.assert(property, RUNS);
  expect(seen.accepted).toBeGreaterThan(seen.sent / 4);
  expect(seen.accepted).toBeLessThan(seen.sent);
});

test.for([
  record({ at: { type: 'string', format: 'date-time', 'x-date': true } }),
  record({ at: { type: ['string', 'null'], 'x-undefined': true } }),
  record({ at: { type: 'integer' } }, { 'x-tolerant': true }),
  record({}, { 'x-keep-unknown': true }),
  record({ when: { type: 'string', 'x-renamed-from': 'at' } }),
])('so it does by the schema %j', (schema) => {
  fakeTimers();
  const texts = ['{"at":"2024-01-02T03:04:05Z","more":1}', '{"at":null}', '', '\uFEFF{}'];
  for (const route of [schema, undefined]) expect(compare(route, { input: schema }, texts)).toBeGreaterThan(1);
});

test('a body that is no UTF-8, or may refer to a file, is left to the main thread, like that of a raw handler', () => {
  const id = '1700000000000-0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f';
  const texts = [Buffer.from('"\xff"', 'latin1'), `{"id":"${id}"}`, `{"id":"${id.replaceAll('-', '\\u002d')}"}`];
  expect(compare(undefined, {}, texts)).toBe(0);
  expect(compare(undefined, { raw: true, relay: true }, ['{}'])).toBe(0);
});
