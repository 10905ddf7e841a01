import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isObject } from '../../src/common/json.ts';
import { DecodeError } from '../../src/schema/contract.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { GeneralPath } from '../../src/schema/decoding/general-path.ts';
import { compilePass } from '../../src/schema/decoding/generated/passes.ts';
import { GIVE_UP } from '../../src/schema/decoding/generated/source.ts';
import type { Mismatch } from '../../src/schema/decoding/mismatches.ts';
import { allSchemasIn, rebased } from '../../src/schema/keywords.ts';
import { modelOf } from '../../src/schema/model/model.ts';
import { childrenOf, viewsOf } from '../../src/schema/model/views.ts';
import { maskPointer } from '../../src/schema/secrets.ts';
import { read } from './decoders.ts';
import { refactoringsOf } from './generators/refactorings.ts';
import { schemas } from './generators/schemas.ts';
import { valuesOf } from './generators/values.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20_12), numRuns: Number(process.env.RUNS ?? 300), endOnFailure: true };
const REFUSED = Symbol('refused');

const imported = (schema) => read(schema, { origin: 'imported' });
const settings = fc.record({ role: fc.constantFrom('input', 'output'), relay: fc.constantFrom(false, false, true) });

const placesOf = (mismatches: Mismatch[]) =>
  mismatches.map(({ kind, path, schemaPath, message }) => `${kind} ${path} ${schemaPath} ${message}`).sort();

function outcome(action) {
  try {
    return action();
  } catch (error) {
    if (error instanceof DecodeError || error === GIVE_UP) return REFUSED;
    throw error;
  }
}

/** Runs a check on values of generated schemas. It returns whether the value was valid, and enough of both must be. */
function forValues(check) {
  const seen = { valid: 0, invalid: 0 };
  const property = fc.property(schemas(), settings, fc.nat(), (written, options, seed) => {
    const schema = imported(written);
    const checkValue = check({ written, schema, options, seed });
    for (const faults of [0, 0.08]) {
      for (const value of fc.sample(valuesOf(schema, { faults }), { seed, numRuns: 8, unbiased: true })) {
        seen[checkValue(value) ? 'valid' : 'invalid']++;
      }
    }
  });
  fc.assert(property, RUNS);
  expect(seen.valid).toBeGreaterThan(RUNS.numRuns * 5);
  expect(seen.invalid).toBeGreaterThan(RUNS.numRuns);
}

test('the generated pass decides and decodes as the general path does, and changes nothing', () => {
  forValues(({ schema, options }) => {
    const model = modelOf(schema);
    const general = new GeneralPath(model, options);
    const pass = compilePass(model, options, general);
    return (value) => {
      const text = JSON.stringify(value);
      const verdicts = ['parse', 'serialize'].map((direction) => {
        const [fast, slow] = [(run) => pass(value, 0, run), (run) => general.decode(model.root, value, run)].map(
          (decode) => {
            const run = { direction, exact: true, wide: false, mismatches: [] };
            return outcome(() => ({
              decoded: decode(run),
              mismatches: placesOf(run.mismatches),
            }));
          },
        );
        expect(fast, text).toStrictEqual(slow);
        return slow !== REFUSED;
      });
      expect(JSON.stringify(value)).toBe(text);
      return verdicts[0];
    };
  });
});

test('a tolerant decoder refuses nothing, lists all that is left unfit, and agrees with its general path', () => {
  forValues(({ schema: given, options: { role } }) => {
    const schema = { $ref: '#/$defs/given', $defs: { given: rebased(given, '#/$defs/given') } };
    const options = { role, relay: true };
    const strict = compileDecoder(schema, options);
    const model = modelOf(schema);
    const settings = { ...options, isTolerant: true };
    const general = new GeneralPath(model, settings);
    const pass = compilePass(model, settings, general);
    return (value) => {
      const text = JSON.stringify(value);
      const [fast, slow] = [(run) => pass(value, 0, run), (run) => general.decode(model.root, value, run)].map(
        (decode) => {
          const run = { direction: 'parse', exact: true, wide: false, mismatches: [] };
          return outcome(() => ({
            decoded: decode(run),
            found: placesOf(run.mismatches),
          }));
        },
      );
      expect(slow, text).not.toBe(REFUSED);
      if (fast !== REFUSED) expect(fast, text).toStrictEqual(slow);
      if (!slow.found.some((each) => each.startsWith('invalid'))) expect(strict.accepts(slow.decoded), text).toBe(true);
      const valid = outcome(() => strict.parse(text));
      if (valid !== REFUSED) expect(slow.decoded, text).toEqual(valid);
      return valid !== REFUSED;
    };
  });
});

test('decoding is idempotent, by every way in and out', () => {
  forValues(({ schema, options }) => {
    const decoder = compileDecoder(schema, options);
    return (value) => {
      const text = JSON.stringify(value);
      const once = outcome(() => decoder.parse(text));
      if (once === REFUSED) return false;
      expect(decoder.parse(decoder.serialize(once)), text).toStrictEqual(once);
      expect(decoder.parse(decoder.rewrite(text)), text).toStrictEqual(once);
      return true;
    };
  });
});

function withFreshKeys(nodes, value) {
  if (typeof value !== 'object' || value === null || nodes.length === 0) return value;
  const views = viewsOf(nodes, value);
  if (!isObject(value)) return value.map((item, index) => withFreshKeys(childrenOf(views, index), item));
  const entries = Object.entries(value).map(([key, inner]) => [key, withFreshKeys(childrenOf(views, key), inner)]);
  if (views.every((view) => view.object.kind === 'record')) entries.push(['fresh', { any: [1] }]);
  return Object.fromEntries(entries);
}

test('fresh keys in a record change nothing', () => {
  forValues(({ schema, options }) => {
    const decoder = compileDecoder(schema, options);
    const { root } = modelOf(schema);
    return (value) => {
      const [plain, widened] = [value, withFreshKeys([root], value)].map((sent) =>
        outcome(() => decoder.parse(JSON.stringify(sent))),
      );
      expect(widened, JSON.stringify(value)).toStrictEqual(plain);
      return plain !== REFUSED;
    };
  });
});

test('the path of a mismatch is masked wherever it leads into a secret', () => {
  let masked = 0;
  forValues(({ schema: given, options, seed }) => {
    const schema = structuredClone(given);
    const all = allSchemasIn(schema);
    all[seed % all.length]['x-secret'] = true;
    const { root } = modelOf(schema);
    const [open, secret] = [given, schema].map((version) => {
      const paths = [];
      const decoder = compileDecoder(version, { ...options, onDropped: (path) => paths.push(path) });
      return (text) => {
        decoder.parse(text);
        return paths.splice(0);
      };
    });
    return (value) => {
      const sent = withFreshKeys([root], value);
      const paths = outcome(() => open(JSON.stringify(sent)));
      if (paths === REFUSED) return false;
      const expected = paths.map((path) => maskPointer(root, path, sent));
      if (expected.some((path) => path.includes('***'))) masked++;
      expect(secret(JSON.stringify(sent))).toEqual(expected);
      return true;
    };
  });
  expect(masked).toBeGreaterThan(RUNS.numRuns / 2);
});

test('factoring changes no result', () => {
  forValues(({ schema, options, seed }) => {
    const [refactored] = fc.sample(refactoringsOf(schema), { seed, numRuns: 1, unbiased: true });
    const decoders = [schema, imported(refactored)].map((version) => compileDecoder(version, options));
    return (value) => {
      const [before, after] = decoders.map((decoder) => outcome(() => decoder.parse(JSON.stringify(value))));
      expect(after, JSON.stringify({ value, refactored })).toStrictEqual(before);
      return before !== REFUSED;
    };
  });
});

test('reading a schema again gives it back unchanged', () => {
  const property = fc.property(schemas().chain(refactoringsOf), (written) => {
    const schema = imported(written);
    expect(JSON.stringify(read(schema))).toBe(JSON.stringify(schema));
  });
  fc.assert(property, RUNS);
});
