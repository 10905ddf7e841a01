// The values that one visit cannot decode. They go through the stages of the general path, each in its quick form.
import type { SchemaNode } from '../../model/node.ts';
import { INTEGER_FORMATS } from '../../strings.ts';
import type { GeneralPath } from '../general-path.ts';
import { type DecodeState, readInt64, settleNumber } from '../values.ts';
import { CleanTests } from './clean.ts';
import { Matchers } from './matchers.ts';
import { Prunings } from './pruning.ts';
import { type DecoderParts, describesMembers, GIVE_UP, type Pass } from './source.ts';

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);

export class Stages {
  readonly #parts: Omit<DecoderParts, 'passFor'>;
  readonly #general: GeneralPath;
  readonly #matchers: Matchers;
  readonly #cleanTests: CleanTests;
  readonly #prunings: Prunings;
  readonly #fittings: Prunings;

  constructor(parts: Omit<DecoderParts, 'passFor'>, general: GeneralPath) {
    this.#parts = parts;
    this.#general = general;
    this.#matchers = new Matchers(parts, general);
    this.#cleanTests = new CleanTests(parts, this.#matchers);
    this.#prunings = new Prunings(parts, general);
    this.#fittings = new Prunings(parts, general, this.#matchers.closed);
  }

  /** Prunes, validates and fills a value. If it is not sure that the value is valid, `otherwise` decodes it. */
  pass(node: SchemaNode, otherwise: Pass): Pass {
    const general = this.#general;
    const pruning = this.#prunings.of([node]);
    const fitting = general.keepsFitting() ? this.#fittings.of([node]) : undefined;
    const isValid = this.#matchers.open(node);
    const isClean = this.#cleanTests.of(node);
    const fills = general.fills() && describesMembers(node);
    const pruneValid: Pass = (value, depth, run) => {
      const pruned = pruning.prune(value, depth, run);
      // Whether such a value is missing or null depends on what holds it.
      if (pruned === null || !isValid(pruned, 0, run)) return undefined;
      const kept = fitting ? fitting.prune(pruned, depth, run) : pruned;
      return kept === pruned || isValid(kept, 0, run) ? kept : undefined;
    };
    const decode: Pass = (value, depth, run) => {
      const valid = isClean && unlessGivenUp(isClean, value, depth, run) ? value : pruneValid(value, depth, run);
      return fills && valid !== undefined ? general.fill(node, valid, run, depth) : valid;
    };
    return (value, depth, run) => {
      const start = run.mismatches.length;
      const decoded = unlessGivenUp(decode, value, depth, run);
      if (decoded !== undefined) return decoded;
      run.mismatches.length = start;
      return otherwise(value, depth, run);
    };
  }

  /**
   * The test of a node's unions and conditions on a value that a pass has decoded, whose mismatches begin at `start`.
   * Unless it passes, those are forgotten.
   */
  guard(node: SchemaNode): (decoded: unknown, start: number, run: DecodeState) => boolean {
    const { isTolerant, keepsUnknown } = this.#parts;
    const holds = this.#matchers.guardOf(node);
    return (decoded, start, run) => {
      // Such a value holds keys that validation must not see.
      const hasKeptKeys =
        (isTolerant === true || keepsUnknown === true) &&
        run.mismatches.slice(start).some(({ kind }) => kind === 'invalid' || (kind === 'unknown' && keepsUnknown));
      if (!hasKeptKeys && unlessGivenUp(holds, decoded, 0, run)) return true;
      run.mismatches.length = start;
      return false;
    };
  }

  /** Decodes the integers that may change their form, for a node with no unions or conditions. */
  integerPass(node: SchemaNode, otherwise: Pass): Pass {
    if (!node.types.has('integer') || node.tagged || node.unions.length + node.conditions.length > 0) return otherwise;
    const nodes = [node];
    const fits = node.traits.bigint ? largeIntegerTest(node) : undefined;
    return (value, depth, run) => {
      if (typeof value === 'bigint' && fits?.(value)) return ((run.wide = true), value);
      const given = typeof value === 'string' ? readInt64(value, nodes, run) : value;
      if (typeof given !== 'bigint' && !Number.isSafeInteger(given)) return otherwise(value, depth, run);
      let isRefused = false;
      const integer = settleNumber(given as number | bigint, nodes, run, this.#parts, () => (isRefused = true));
      const isValid = !isRefused && this.#general.assertions.complaints(node, integer).length === 0;
      return isValid ? integer : otherwise(value, depth, run);
    };
  }
}

/** The test of an integer that no number holds, where only its range counts. */
function largeIntegerTest({ rules }: SchemaNode): ((value: bigint) => boolean) | undefined {
  if (rules.values || rules.multiplesOf.length > 0) return undefined;
  const { minimum = { value: -Infinity }, maximum = { value: Infinity } } = rules;
  const ranges = rules.formats.flatMap((format) => (INTEGER_FORMATS.has(format) ? [INTEGER_FORMATS.get(format)!] : []));
  return (value) =>
    (value > MAX_SAFE || value < -MAX_SAFE) &&
    value > minimum.value &&
    value < maximum.value &&
    ranges.every(([least, greatest]) => value >= least && value <= greatest);
}

function unlessGivenUp(pass: Pass, value: unknown, depth: number, run: DecodeState): unknown {
  try {
    return pass(value, depth, run);
  } catch (error) {
    if (error !== GIVE_UP) throw error;
    return undefined;
  }
}
