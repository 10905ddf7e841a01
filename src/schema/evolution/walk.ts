// The two versions are walked side by side, breadth first, and each pair of nodes is compared once. That ends the walk
// on a recursive schema, and reports a change to a shared definition at the shortest path that reaches it. Every step
// looks only at its own position, so the verdict is the worst of what the steps report.

import { canonical } from '../../common/json.ts';
import { is64Bit } from '../decoding/numbers.ts';
import type { SchemaNode } from '../model/node.ts';
import { bothWays, type Change, memberOf, type ComparedPosition, reportGap, Sameness, type Walk } from './change.ts';
import { compareFields } from './fields.ts';
import { gapsBetween, valuesText } from './gaps.ts';
import { hasKind, isIntegral, isScalar, type Kind, kindsOf } from './kinds.ts';
import { compareOtherKeys, reportKindChange } from './other-keys.ts';
import { compareTagged } from './tagged.ts';
import { compareAlternatives, compareGuards, needsAlternatives } from './unions.ts';
import { Budget, OutOfBudget, type Version } from './version.ts';

/** The price of one place, in steps of the budget. */
const PLACE_COST = 3;

export interface Changes {
  readonly changes: Change[];
  /** Where the budget ran out, if it did. */
  readonly abandoned?: ComparedPosition;
}

export function changesBetween(before: Version, after: Version): Changes {
  const secret = before.root.node.traits.secret || after.root.node.traits.secret;
  return new Walker().run({ before: before.root, after: after.root, path: '', watched: false, secret });
}

class Walker implements Walk {
  readonly budget: Budget;
  readonly sameness: Sameness;
  readonly exact: boolean;
  readonly #places = new Map<string, ComparedPosition>();
  readonly #changes: Change[] = [];
  readonly #zeros: [Change, ComparedPosition][] = [];

  constructor(outer?: Walk) {
    this.budget = outer?.budget ?? new Budget();
    this.sameness = outer?.sameness ?? new Sameness(this.budget);
    this.exact = outer !== undefined;
  }

  run(root: ComparedPosition): Changes {
    this.visit(root);
    for (const place of this.#places.values()) {
      try {
        this.budget.spend(PLACE_COST);
        comparePlace(this, place);
      } catch (error) {
        if (!(error instanceof OutOfBudget)) throw error;
        return { changes: this.#changes, abandoned: place };
      }
    }
    return { changes: [...this.#changes, ...this.#judgeZeros()] };
  }

  differs(place: ComparedPosition): boolean {
    const { changes, abandoned } = new Walker(this).run(place);
    return changes.length > 0 || abandoned !== undefined;
  }

  report(change: Change): void {
    this.#changes.push(change);
  }

  reportZero(change: Change, field: ComparedPosition): void {
    this.#zeros.push([change, field]);
  }

  visit(place: ComparedPosition): void {
    const { before, after, only, tags, watched, comparedWith } = place;
    const context = [before.closed, before.relay, after.closed, after.relay, only, watched, comparedWith];
    const key = `${nodesAt(place)} ${context.join()} ${tags ? canonical([...tags]) : ''}`;
    if (!this.#places.has(key)) this.#places.set(key, place);
  }

  /** A zero that changes because its field allows more, or less, goes with that change. On its own it is a break. */
  #judgeZeros(): Change[] {
    const resized = this.#changes.filter(({ key, effect }) => key === undefined && effect !== 'safe');
    const explained = new Set(resized.map(({ place }) => nodesAt(place)));
    return this.#zeros.map(([change, field]) =>
      explained.has(nodesAt(field)) ? { ...change, effect: 'incidental' } : change,
    );
  }
}

function nodesAt({ before, after }: ComparedPosition): string {
  return `${before.node.id} ${after.node.id}`;
}

function comparePlace(walk: Walk, place: ComparedPosition): void {
  const { before, after, only } = place;
  if (before.node.anything && after.node.anything) return;
  const sameMode = before.relay === after.relay && before.version.keepsDigits === after.version.keepsDigits;
  if (sameMode && walk.sameness.sides(before, after)) return;

  if (!only) compareTypes(walk, place);
  const shared = kindsOf(before.node).filter((kind) => hasKind(after.node, kind) && kind === (only ?? kind));
  for (const kind of shared) compareKind(walk, place, kind);
}

function compareTypes(walk: Walk, place: ComparedPosition): void {
  const [before, after] = [place.before.node, place.after.node];
  const lost = kindsOf(before).filter((kind) => !hasKind(after, kind));
  const gained = kindsOf(after).filter((kind) => !hasKind(before, kind));
  if (lost.length > 0 && gained.length > 0) {
    const message = `Changed from ${namesOf(kindsOf(before), before)} to ${namesOf(kindsOf(after), after)}.`;
    walk.report({ effect: 'incompatible', rule: 'type', message, place });
  } else if (lost.length > 0) {
    reportGap(walk, place, 'narrower', { rule: 'type', what: namesOf(lost, before) });
  } else if (gained.length > 0) {
    reportGap(walk, place, 'wider', { rule: 'type', what: namesOf(gained, after) });
  }
  if (before.nullable !== after.nullable) {
    reportGap(walk, place, before.nullable ? 'narrower' : 'wider', {
      rule: 'nullable',
      what: 'null',
      examples: [null],
    });
  }
  compareSpellings(walk, place);
}

function namesOf(kinds: readonly Kind[], node: SchemaNode): string {
  const names = kinds.map((kind) => (kind === 'number' && isIntegral(node) ? 'integers' : `${kind}s`));
  return new Intl.ListFormat('en', { type: 'disjunction' }).format(names);
}

/** The changes that leave the set of values as it is. */
function compareSpellings(walk: Walk, place: ComparedPosition): void {
  const [before, after] = [place.before.node, place.after.node];
  const readsDigits = (node: SchemaNode): boolean => !node.types.has('string') && node.alternatives.some(is64Bit);
  if (hasKind(before, 'number') && hasKind(after, 'number') && readsDigits(before) !== readsDigits(after)) {
    const [effect, verb] = readsDigits(after)
      ? (['needs-reader', 'Now'] as const)
      : (['narrower', 'No longer'] as const);
    const examples = ['1', String(before.rules.minimum?.value ?? 0)];
    walk.report({
      effect,
      rule: 'format',
      message: `${verb} reads a string of digits as an integer.`,
      place,
      examples,
    });
  }
  const [known, listed] = [before.rules.openValues, after.rules.openValues];
  const added = known && listed ? [...listed].filter(([text]) => !known.has(text)).map(([, value]) => value) : [];
  if (added.length > 0) {
    const message = `The open enum now lists ${valuesText(added, place.before, place.after)}.`;
    walk.report({ effect: 'safe', rule: 'enum', message, place });
  }
}

function compareKind(walk: Walk, place: ComparedPosition, kind: Kind): void {
  if (kind === 'object' && compareTagged(walk, place)) return;
  if (needsAlternatives(place, kind)) return compareAlternatives(walk, place, kind);
  if (kind === 'object' && reportKindChange(walk, place)) return;

  for (const [effect, more, fewer] of bothWays(place)) {
    for (const gap of gapsBetween(more, fewer, kind)) reportGap(walk, place, effect, gap);
  }
  if (isScalar(kind)) return;
  if (kind === 'array') compareItems(walk, place);
  else {
    compareFields(walk, place);
    compareOtherKeys(walk, place);
  }
  compareGuards(walk, place, kind);
}

function compareItems(walk: Walk, place: ComparedPosition): void {
  const [before, after] = [place.before.node, place.after.node];
  const named = Math.max(before.array.prefix.length, after.array.prefix.length);
  const mostShared = Math.min(before.rules.maxItems, after.rules.maxItems);
  for (let index = 0; index <= named && index < mostShared; index++) {
    const itemOf = ({ array }: SchemaNode): SchemaNode => array.prefix[index] ?? array.rest;
    walk.visit(memberOf(place, index, [itemOf(before), itemOf(after)], index < named ? index : '*'));
  }
}
