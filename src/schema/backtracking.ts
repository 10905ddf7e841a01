/*
 * Proves that a backtracking engine tests a pattern in linear time.
 *
 * Such an engine walks, at worst, every path through the pattern that spells a start of the text. So the paths are
 * counted, over all texts at once, on the pattern's position automaton. If no text has more than a few at its end, the
 * time is linear. Whatever is not modelled exactly only adds paths.
 */
import { createRequire } from 'node:module';
import type { AST } from '@eslint-community/regexpp';
import { lazy } from '../common/memo.ts';

/** A place in the pattern that reads one character. */
interface Position {
  readonly id: number;
  /** For each of `SAMPLES`, whether it reads the characters that the sample stands for. */
  readonly reads: readonly boolean[];
  /** What can follow, once for each way in which it can. */
  readonly next: Position[];
}

interface Fragment {
  readonly first: readonly Position[];
  readonly last: readonly Position[];
  readonly mayBeEmpty: boolean;
}

const MAX_PATHS = 64;
const MAX_POSITIONS = 500;
const MAX_STEPS = 200_000;
/** A larger count is read as having no limit. */
const MAX_UNROLLED = 16;

const ASCII = 128;
/** Each ASCII character, and one for each set that the rest falls into under `.`, `\s` and their like. */
const SAMPLES = [
  ...Array.from({ length: ASCII }, (_, code) => String.fromCharCode(code)),
  '\u00a0',
  '\u2028',
  '\u00e9',
];
const NAMES_OTHER_CHARACTERS = /[^ -~]|\\[uxpP0-7]/;

const EMPTY: Fragment = { first: [], last: [], mayBeEmpty: true };
const UNPROVEN = new Error('The pattern may backtrack far');

/** Undefined in the bundles of the console and of workflows, which leave it out. */
const parser = lazy(
  () =>
    createRequire(import.meta.url)('@eslint-community/regexpp') as
      typeof import('@eslint-community/regexpp') | undefined,
);

export function backtracksLittle(pattern: RegExp): boolean {
  try {
    const alternatives = parser()?.parseRegExpLiteral(pattern).pattern.alternatives;
    if (!alternatives) return false;
    const automaton = new Automaton(pattern.flags);
    const whole = automaton.choice(alternatives);
    return hasFewPaths(automaton, whole, alternatives.every(isAnchored));
  } catch (error) {
    // The parser's stack is smaller than the engine's.
    if (error === UNPROVEN || error instanceof SyntaxError || error instanceof RangeError) return false;
    throw error;
  }
}

function isAnchored({ elements: [first] }: AST.Alternative): boolean {
  if (first?.type === 'Group' || first?.type === 'CapturingGroup') return first.alternatives.every(isAnchored);
  return first?.type === 'Assertion' && first.kind === 'start';
}

class Automaton {
  readonly positions: Position[] = [];
  /** It has no path that the pattern lacks. */
  isExact = true;
  readonly #flags: string;

  constructor(flags: string) {
    this.#flags = flags;
  }

  choice(alternatives: readonly AST.Alternative[]): Fragment {
    return either(alternatives.map(({ elements }) => elements.map((each) => this.#element(each)).reduce(then, EMPTY)));
  }

  #element(element: AST.Element): Fragment {
    switch (element.type) {
      case 'Group':
      case 'CapturingGroup':
        if (element.type === 'Group' && element.modifiers) throw UNPROVEN;
        return this.choice(element.alternatives);
      case 'Quantifier':
        return this.#repeat(element);
      case 'Assertion':
        if (element.kind === 'lookahead' || element.kind === 'lookbehind') throw UNPROVEN;
        this.isExact = false;
        return EMPTY;
      case 'Backreference':
        throw UNPROVEN;
      default:
        return this.#character(element.raw);
    }
  }

  #character(source: string): Fragment {
    if (this.positions.length >= MAX_POSITIONS) throw UNPROVEN;
    const test = new RegExp(source, this.#flags);
    const mayReadAnyOther = NAMES_OTHER_CHARACTERS.test(source);
    if (mayReadAnyOther) this.isExact = false;
    const reads = SAMPLES.map((sample, index) => (index >= ASCII && mayReadAnyOther) || test.test(sample));
    const position = { id: this.positions.length, reads, next: [] };
    this.positions.push(position);
    return { first: [position], last: [position], mayBeEmpty: false };
  }

  #repeat({ min, max, element }: AST.Quantifier): Fragment {
    const copy = (): Fragment => {
      const fragment = this.#element(element);
      if (fragment.mayBeEmpty) throw UNPROVEN;
      return fragment;
    };
    const isUnrolled = max <= MAX_UNROLLED;
    const least = min <= MAX_UNROLLED ? min : 1;
    if (least !== min || (!isUnrolled && max !== Infinity)) this.isExact = false;

    let rest = EMPTY;
    for (let count = least; isUnrolled && count < max; count++) rest = either([then(copy(), rest), EMPTY]);
    if (!isUnrolled) {
      const loop = copy();
      link(loop, loop);
      rest = either([loop, EMPTY]);
    }
    return [...Array.from({ length: least }, copy), rest].reduce(then, EMPTY);
  }
}

function link({ last }: Fragment, { first }: Fragment): void {
  for (const { next } of last) if (next.push(...first) > MAX_POSITIONS) throw UNPROVEN;
}

function then(before: Fragment, after: Fragment): Fragment {
  link(before, after);
  return {
    first: before.mayBeEmpty ? [...before.first, ...after.first] : before.first,
    last: after.mayBeEmpty ? [...before.last, ...after.last] : after.last,
    mayBeEmpty: before.mayBeEmpty && after.mayBeEmpty,
  };
}

/** Two ways to read nothing would be paths that no position counts. */
function either(fragments: readonly Fragment[]): Fragment {
  const empties = fragments.filter(({ mayBeEmpty }) => mayBeEmpty).length;
  if (empties > 1) throw UNPROVEN;
  const [first, last] = [fragments.flatMap((each) => each.first), fragments.flatMap((each) => each.last)];
  return { first, last, mayBeEmpty: empties === 1 };
}

/** A search starts again at each character, until one start is sure to succeed. */
function hasFewPaths({ positions, isExact }: Automaton, whole: Fragment, isAnchoredAtStart: boolean): boolean {
  const signatureOf = (sample: number): string => positions.map(({ reads }) => +reads[sample]!).join('');
  const samples = [...new Map(SAMPLES.map((_, sample) => [signatureOf(sample), sample])).values()];
  const successes = new Set(isExact ? whole.last : []);
  const states = new Map([['', { open: whole.first, restarts: !isAnchoredAtStart && !(isExact && whole.mayBeEmpty) }]]);
  let steps = 0;
  for (const state of states.values()) {
    for (const sample of samples) {
      const ends = state.open.filter(({ reads }) => reads[sample]).sort((a, b) => a.id - b.id);
      steps += state.open.length + 1;
      if (ends.length > MAX_PATHS || steps > MAX_STEPS) return false;
      const restarts = state.restarts && !ends.some((end) => successes.has(end));
      const key = `${restarts} ${ends.map(({ id }) => id).join()}`;
      if (states.has(key)) continue;
      const open = [...ends.flatMap(({ next }) => next), ...(restarts ? whole.first : [])];
      steps += open.length;
      states.set(key, { open, restarts });
    }
  }
  return true;
}
