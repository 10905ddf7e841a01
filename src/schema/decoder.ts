import { unescape } from 'node:querystring';
import {
  mayLoseDigits,
  mayLoseSpelling,
  type Parsed,
  PARSED,
  parseExactly,
  parseJson,
  readVerbatim,
  writePlain,
} from '../common/exact-json.ts';
import { isObject } from '../common/json.ts';
import { MAX_VIOLATIONS } from '../common/limits.ts';
import { lazy } from '../common/memo.ts';
import { textOf } from '../common/utf8.ts';
import { DecodeError, type Schema, type Violation } from './contract.ts';
import { GeneralPath } from './decoding/general-path.ts';
import { compilePass } from './decoding/generated/passes.ts';
import { GIVE_UP } from './decoding/generated/source.ts';
import { listedIn, listOf, maskPaths, type Mismatch, mismatchAt, tagFinder } from './decoding/mismatches.ts';
import { hasMark, reviverOf } from './decoding/revive.ts';
import { Scanner } from './decoding/scanner.ts';
import { type DecodeState, type Direction, NEEDS_DIGITS, type Settings } from './decoding/values.ts';
import { withoutWithheld } from './decoding/withheld.ts';
import { allSchemasIn, type Keywords } from './keywords.ts';
import { modelOf } from './model/model.ts';
import { followPointer } from './model/views.ts';
import type { FieldPath } from './secret-fields.ts';
import { maskPointer, mayHaveSecrets, secretStrings } from './secrets.ts';

const NO_INPUT = /^\s*(?:\{\s*\}\s*)?$/;

export interface DecoderOptions extends Settings {
  /** Called with the JSON Pointer of each unknown key that a valid payload lost. */
  readonly onDropped?: (path: string) => void;
  /** Called with each mismatch of a payload that passed, or that `x-enforce` refuses. */
  readonly onMismatch?: (mismatch: Mismatch) => void;
  /** `parse` is for a handler, which gets a `Date` and `undefined` where its types have them. */
  readonly revives?: boolean;
}

/**
 * Prunes, validates and fills the payloads of one schema. `parse`, `serialize` and `rewrite` throw a DecodeError.
 * Text that is given as UTF-8 may be scanned, and `onMismatch` then gets its unknown fields as `Scanned` has them.
 */
export interface Decoder {
  /** From JSON text, where an empty one is `{}`, to the value that a handler sees. See `DecodeState` for the flag. */
  parse(text: string | Uint8Array, quotesIntegers?: boolean): unknown;
  /** `parse` of a value's JSON, without writing it. The value must be plain, with no number past the safe integers. */
  parseValue(value: unknown): unknown;
  /** From a handler's value, where undefined is `{}`, to JSON text. The value is never changed. */
  serialize(value: unknown): string;
  /** Whether `serialize` would succeed. If so, it reports mismatches as that does. */
  accepts(value: unknown): boolean;
  /** From JSON text to JSON text, keeping every digit. */
  rewrite(text: string | Uint8Array | Parsed, quotesIntegers?: boolean): string;
  /**
   * Whether the schema declares the field at a JSON Pointer. A key that an open object merely keeps is not understood.
   * The pointer may be percent-encoded. Given the payload's text, only the branches that its tags pick count.
   */
  understands(pointer: string, text?: string): boolean;
  /** The violations of a payload that was refused, as mismatches. */
  mismatchesOf(violations: readonly Violation[], text: string): Mismatch[];
  /** The strings at secret positions, to scrub from logs and error messages. */
  secretsIn(value: unknown, alsoAt?: readonly FieldPath[]): string[];
}

/** The decoder of a schema that `readSchema` returned. With no schema, nothing is pruned or filled. */
export function compileDecoder(schema: Schema | undefined, options: DecoderOptions): Decoder {
  const model = modelOf(schema ?? true);
  const { 'x-tolerant': list, 'x-enforce': enforces, 'x-keep-unknown': keepsUnknown } = Object(schema) as Keywords;
  const settings = { ...options, isTolerant: list !== undefined, keepsUnknown };
  const general = new GeneralPath(model, settings);
  const hasSecrets = lazy(() => mayHaveSecrets(schema));
  const hasUnions = lazy(() => allSchemasIn(schema).some(({ anyOf, oneOf }) => anyOf ?? oneOf));
  const withholds = lazy(() => list !== undefined && allSchemasIn(schema).some((each) => each['x-withheld']));
  const tagOf = tagFinder(model.root);
  const pass = lazy(() => compilePass(model, settings, general));

  const reviver = lazy(() => (options.revives ? reviverOf(schema) : undefined));
  const mayBeUndefined = lazy(() => hasMark(model.root, 'x-undefined'));
  const mayScan = list === undefined && !keepsUnknown && !options.onDropped;
  const scanner = lazy(() => (mayScan ? new Scanner(model.root) : undefined));
  /** Once one payload has needed its digits, the next ones are not parsed twice. */
  let needsDigits = false;

  function decodeValue(value: unknown, run: DecodeState): unknown {
    // The schema was written for the answers of other statuses, so it cannot say which fields this one has.
    if (typeof list === 'string' && listedIn(value, list).some(({ path }) => path === '/status'))
      return new GeneralPath(model, { ...settings, keepsUnknown: true }).decode(model.root, value, run);
    try {
      return pass()(value, 0, run);
    } catch (error) {
      if (error !== GIVE_UP && !(error instanceof DecodeError)) throw error;
    }
    run.mismatches.length = 0;
    return general.decode(model.root, value, run);
  }

  function explain(error: unknown, value: unknown): unknown {
    // Deep unions over a deep payload can use up the stack within both limits.
    if (error instanceof RangeError && error.message.includes('call stack')) {
      return new DecodeError([{ path: '', message: 'is nested too deeply to be checked against this schema' }]);
    }
    if (!(error instanceof DecodeError) || !hasSecrets()) return error;
    return new DecodeError(
      error.violations.map(({ path, message }) => ({ path: maskPointer(model.root, path, value), message })),
    );
  }

  /** Gives the decoded value, with the list of its mismatches if its schema has one. */
  function report(found: Mismatch[], value: unknown, decoded: unknown): unknown {
    const given = typeof list === 'string' ? listedIn(value, list) : [];
    if (found.length + given.length === 0) return decoded;
    const mismatches = given.length === 0 ? found : [...mismatchesOf(given, value), ...found];
    for (const mismatch of mismatches) {
      if (mismatch.kind === 'unknown' && hasUnions()) mismatch.tag = tagOf(mismatch, value);
      if (hasSecrets()) maskPaths(mismatch, model.root, value);
      if (mismatch.kind === 'unknown') options.onDropped?.(mismatch.path);
      options.onMismatch?.(mismatch);
    }
    const violations = list === undefined ? [] : listOf(mismatches.filter(({ kind }) => kind === 'invalid'));
    if (violations.length === 0) return decoded;
    if (enforces) throw new DecodeError(violations.slice(0, MAX_VIOLATIONS));
    return typeof list === 'string' && isObject(decoded) ? { ...decoded, [list]: violations } : decoded;
  }

  function mismatchesOf(violations: readonly Violation[], value: unknown): Mismatch[] {
    return violations.map(({ path, message }) => mismatchAt(model.root, value, 'invalid', path, message));
  }

  function decode(
    value: unknown,
    direction: Direction,
    exact: boolean,
    quotesIntegers = false,
    isWritten = direction !== 'parse',
    verbatim?: () => unknown,
  ): unknown {
    const run: DecodeState = { direction, exact, quotesIntegers, wide: false, mismatches: [] };
    let decoded: unknown;
    try {
      decoded = decodeValue(value, run);
      if (withholds()) decoded = withoutWithheld(decoded, [model.root]);
      if (direction === 'parse' && reviver()) decoded = reviver()!(decoded);
    } catch (error) {
      throw explain(error, value);
    }
    // A number that becomes text, or is passed on as it came, keeps its spelling: the version 1.10 is not 1.1.
    const respelt = verbatim && run.mismatches.some(isStrayNumber) ? verbatim() : undefined;
    if (respelt !== undefined) return decode(respelt, direction, exact, quotesIntegers);
    decoded = report(run.mismatches, value, decoded);
    if (!isWritten) return decoded;
    return run.wide ? writePlain(decoded) : JSON.stringify(decoded);
  }

  function parse(text: string, quotesIntegers?: boolean): unknown {
    try {
      return decode(needsDigits ? parseExactly(text, false) : parseJson(text), 'parse', needsDigits, quotesIntegers);
    } catch (error) {
      if (error !== NEEDS_DIGITS) throw error;
      needsDigits = true;
      return parse(text, quotesIntegers);
    }
  }

  function rewrite(text: string | Parsed, quotesIntegers?: boolean): string {
    const isText = typeof text === 'string';
    const value = !isText ? text[PARSED] : mayLoseDigits(text) ? parseExactly(text, true) : parseJson(text);
    const verbatim = (): unknown =>
      !isText ? text.verbatim() : mayLoseSpelling(text) ? readVerbatim(text) : undefined;
    return decode(value, 'rewrite', true, quotesIntegers, true, list === undefined ? undefined : verbatim) as string;
  }

  function fromBytes<T>(read: (text: string, quotes?: boolean) => T, bytes: Uint8Array, quotesIntegers?: boolean): T {
    const scanned = scanner()?.scanIfWorthwhile(bytes);
    if (!scanned) return read(textOf(bytes), quotesIntegers);
    const decoded = read(scanned.text, quotesIntegers);
    for (const mismatch of scanned.dropped) options.onMismatch?.(mismatch);
    return decoded;
  }

  return {
    parse(text, quotesIntegers) {
      const isText = typeof text === 'string';
      try {
        return isText ? parse(text, quotesIntegers) : fromBytes(parse, text, quotesIntegers);
      } catch (error) {
        // A caller that gives no input sends `{}`.
        if (options.revives && mayBeUndefined() && NO_INPUT.test(isText ? text : textOf(text))) return undefined;
        throw error;
      }
    },
    parseValue(value) {
      return mayBeUndefined() ? this.parse(JSON.stringify(value)) : decode(value, 'parse', true);
    },
    serialize: (value = mayBeUndefined() ? null : {}) => decode(value, 'serialize', true) as string,
    accepts(value) {
      try {
        decode(value, 'serialize', true, false, false);
        return true;
      } catch {
        return false;
      }
    },
    rewrite: (text, quotesIntegers) =>
      text instanceof Uint8Array ? fromBytes(rewrite, text, quotesIntegers) : rewrite(text, quotesIntegers),
    understands(pointer, text) {
      if (!pointer.startsWith('/')) return false;
      const payload = text === undefined ? undefined : parseJson(text);
      return [pointer, unescape(pointer)].some((spelling) => {
        const last = followPointer(model.root, spelling, payload).at(-1)!;
        return last.known || last.children.some((node) => node.traits.critical);
      });
    },
    mismatchesOf: (violations, text) => mismatchesOf(violations, parseJson(text)),
    secretsIn: (value, alsoAt = []) =>
      hasSecrets() || alsoAt.length > 0 ? secretStrings(model.root, value, alsoAt) : [],
  };
}

function isStrayNumber({ kind, value }: Mismatch): boolean {
  return kind !== 'unknown' && typeof value === 'number';
}
