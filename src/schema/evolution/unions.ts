// Compares unions and conditions. A tagged union is compared branch by branch.
//
// An untagged union or a condition cannot be, since which branch a value matches depends on all of the value. There a
// change is safe in one direction if every value of one version provably passes the other (implication.ts) and the same
// keys survive pruning (pruning.ts). What is not proved is reported as doubtful, until a witness proves it a break.
import { canonical } from '../../common/json.ts';
import { branchesOf, unionRuleOf } from '../decoding/fitting.ts';
import type { Keywords } from '../keywords.ts';
import { absenceOf, type SchemaNode } from '../model/node.ts';
import { viewsOf } from '../model/views.ts';
import { bothWays, type ComparedPosition, isWatched, reportGap, type Walk } from './change.ts';
import { hasKind, isScalar, type Kind, requiredNames, tagValuesOf, valuesText } from './gaps.ts';
import { Implication } from './implication.ts';
import { comparePruning } from './pruning.ts';
import { at, inBranch, type Side, someNodeBelow } from './version.ts';

const ABOUT_MEMBERS: readonly (keyof Keywords)[] = [
  'properties',
  'patternProperties',
  'additionalProperties',
  'unevaluatedProperties',
  'propertyNames',
  'items',
  'prefixItems',
  'unevaluatedItems',
];

/** The node that stands for an object with each value of its tag, by the value's canonical text. */
type Cases = Map<string, { readonly value: unknown; readonly node: SchemaNode }>;

/** The keys in `Cases` of a default branch, which are no JSON texts. */
const [ABSENT, OTHER] = ['missing', 'any other value'];

/** Whether a kind of value is described by branches or conditions, rather than by a shape that they only restrict. */
export function needsAlternatives({ before, after }: ComparedPosition, kind: Kind): boolean {
  if (!isScalar(kind)) return isOnlyBranches(before.node) || isOnlyBranches(after.node);
  return [before, after].some(({ node }) => node.unions.length > 0 || node.conditions.length > 0);
}

export function compareAlternatives(walk: Walk, place: ComparedPosition, kind: Kind): void {
  const [before, after] = [soleAlternative(place.before, kind), soleAlternative(place.after, kind)];
  if (before && after && (before !== place.before || after !== place.after)) {
    return walk.visit({ ...place, before, after, only: kind });
  }
  if (isScalar(kind)) {
    for (const [effect, more, fewer] of bothWays(place)) {
      if (!new Implication(walk).holdsFor(more, fewer, kind)) reportUnproved(walk, place, effect);
    }
    return;
  }

  const gainsKeys = comparePruning(walk, place, kind, isWatched(place) ? 'wider' : 'safe');
  for (const [effect, more, fewer] of bothWays(place)) {
    const implication = new Implication(walk, { dropsKeys: gainsKeys && effect === 'wider' });
    if (!implication.holdsFor(more, fewer, kind, [place.before.node])) reportUnproved(walk, place, effect);
  }
  if (fillsAnything(walk, place.before) || fillsAnything(walk, place.after)) {
    const message = 'Missing fields are filled in outside an untagged union, but not inside one.';
    walk.report({ effect: 'incompatible', rule: 'absence', message, doubtful: true, place });
  }
}

/**
 * Under `x-union`, a value that stops fitting its branch may still pass as another, and lose fields. So each branch of the
 * version that writes is also compared with the reader's branch that is most like it.
 */
export function compareFitting(walk: Walk, place: ComparedPosition, kind: Kind): void {
  const isInput = place.after.version.role === 'input';
  const [writer, reader] = isInput ? [place.before, place.after] : [place.after, place.before];
  // A reader with no union here may have one further down.
  const rule = unionRuleOf((reader.node.unions.length > 0 ? reader : writer).node);
  if (!rule) return;
  const sidesOf = (side: Side): Side[] => {
    walk.budget.spend();
    if (side.node.tagged || side.node.unions.length === 0) return hasKind(side.node, kind) ? [side] : [];
    return branchesOf(side.node).flatMap((node) => sidesOf(inBranch(side, node)));
  };
  const [written, read] = [sidesOf(writer), sidesOf(reader)];
  if (read.length === 0 || read.length + written.length < 3) return;
  const doubt = (message: string): void =>
    walk.report({ effect: 'incompatible', rule: 'union', message, doubtful: true, place });
  if (isInput && written.length > 1 && unionRuleOf(writer.node) !== rule && unionRuleOf(writer.node) !== 'first')
    doubt('A value now keeps the fields of fewer branches.');

  const implies = (a: Side, b: Side): boolean => new Implication(walk).holdsFor(a, b, kind, [place.before.node]);
  for (const [index, branch] of written.entries()) {
    walk.budget.spend(read.length);
    const names = fieldNamesOf(branch.node);
    const shared = read.map(({ node }) => [...fieldNamesOf(node)].filter((name) => names.has(name)).length);
    // A branch that is like none was added or removed, which the union's own comparison judges.
    if (names.size > 0 && Math.max(...shared) === 0) continue;
    const alike = read.filter((_, at) => shared[at] === Math.max(...shared));
    const partner = alike.find((other) => implies(branch, other)) ?? alike[0]!;
    const [before, after] = isInput ? [branch, partner] : [partner, branch];
    walk.visit({ ...place, before, after, only: kind });

    const takesItsValues = (other: Side, at: number): boolean =>
      shared[at]! < names.size &&
      (kind === 'array' || [...requiredNames(other.node)].every((name) => branch.node.object.child(name))) &&
      !written.slice(0, index).some((earlier) => implies(other, earlier));
    if (isInput && rule === 'first' && read.slice(0, read.indexOf(partner)).some(takesItsValues))
      doubt('An earlier branch may now take the values of a later one, and drop their other fields.');
  }
}

/** The names of an object's fields, or of those of a list's items. */
function fieldNamesOf(node: SchemaNode): Set<string> {
  const views = viewsOf(node.types.has('object') ? [node] : [...node.array.prefix, node.array.rest], undefined);
  return new Set(views.flatMap((view) => [...view.object.fields.keys()]));
}

/** Compares the unions and conditions that restrict an object or list whose shape is compared in the usual way. */
export function compareGuards(walk: Walk, place: ComparedPosition, kind: Kind): void {
  for (const [effect, more, fewer] of bothWays(place)) {
    // Existing callers send no key that only the new version knows.
    const known = effect === 'narrower' ? [place.before.node] : undefined;
    const goal = { a: more, b: fewer, kind, known };
    if (!new Implication(walk).guardsHold(goal, { pruned: true })) reportUnproved(walk, place, effect);
  }
  const shapesMembers = ({ node }: Side): boolean => node.unions.length > 0 && node.mentions.some(isAboutMembers);
  if (shapesMembers(place.before) || shapesMembers(place.after)) comparePruning(walk, place, kind, 'outer');
}

function reportUnproved(walk: Walk, place: ComparedPosition, effect: 'narrower' | 'wider'): void {
  const hasUnion = place.before.node.unions.length > 0 || place.after.node.unions.length > 0;
  const [rule, subject] = hasUnion ? (['union', 'branches'] as const) : (['condition', 'conditions'] as const);
  const consequence = effect === 'narrower' ? 'may refuse what they used to allow' : 'may allow more than they did';
  walk.report({ effect, rule, message: `The ${subject} changed, and ${consequence}.`, doubtful: true, place });
}

function isAboutMembers(part: Keywords): boolean {
  return ABOUT_MEMBERS.some((keyword) => keyword in part);
}

function isOnlyBranches(node: SchemaNode): boolean {
  return node.unions.length > 0 && !node.parts.some(isAboutMembers);
}

/** The union-free side for a kind of value, when its type alone settles the branch, as in "a string or a record". */
function soleAlternative(side: Side, kind: Kind): Side | undefined {
  const { node } = side;
  if (node.unions.length === 0) return side;
  if (!isScalar(kind) && (!isOnlyBranches(node) || node.conditions.length > 0)) return undefined;
  const isSettled = ({ unions }: SchemaNode): boolean =>
    unions.every(({ branches }) => {
      const fitting = branches.filter((branch) => hasKind(branch, kind));
      return fitting.length === 1 && isSettled(fitting[0]!);
    });
  // Alternatives that were too many to list are pooled into one node, which no longer says what is valid.
  if (node.alternatives.length === 1 || !isSettled(node)) return undefined;
  const fitting = node.alternatives.filter((alternative) => hasKind(alternative, kind));
  return fitting.length === 1 ? inBranch(side, fitting[0]!) : undefined;
}

function fillsAnything(walk: Walk, { node, relay }: Side): boolean {
  const fills = (inner: SchemaNode): boolean =>
    inner.types.has('object') &&
    [...inner.object.fields.values()].some((field) => !field.required && 'value' in absenceOf(field, relay));
  return !isOnlyBranches(node) && viewsOf([node], undefined).some((view) => someNodeBelow(view, walk.budget, fills));
}

/**
 * Compares objects of which at least one is a tagged union, one value of the tag at a time. A plain record that has the
 * tag as a required enum counts as a union too, so that it can grow into one. Returns false if neither is tagged.
 */
export function compareTagged(walk: Walk, place: ComparedPosition): boolean {
  const tag = (place.before.node.tagged ?? place.after.node.tagged)?.tag;
  if (tag === undefined) return false;
  const [before, after] = [place.before, place.after].map((side) => casesOf(side, tag, place));
  if (!before || !after) {
    const message = `${before ? 'No longer' : 'Now'} a union whose branch is picked by "${tag}".`;
    walk.report({ effect: 'incompatible', rule: 'tagged-branch', message, doubtful: true, place });
    return true;
  }

  walk.budget.spend(before.size + after.size);
  // Callers of a tolerant output get a value with a tag that they do not know, whether or not the schema has it.
  const { 'x-tolerant': tolerant, 'x-enforce': enforces } = Object(place.after.version.model.document.root) as Keywords;
  const caseIn = (id: 'before' | 'after', text: string, value: unknown): SchemaNode | undefined => {
    const cases = id === 'before' ? before : after;
    const other = text === ABSENT ? undefined : cases.get(OTHER)?.node;
    const field = other?.object.child(tag);
    return cases.get(text)?.node ?? (field && !place[id].version.admits(field, value) ? undefined : other);
  };
  for (const [text, { value }] of new Map([...before, ...after])) {
    const [was, is] = [caseIn('before', text, value), caseIn('after', text, value)];
    const tags = value === undefined ? place.tags : new Map([...(place.tags ?? []), [tag, value]]);
    const sides = {
      before: at(place.before, was ?? place.before.node),
      after: at(place.after, is ?? place.after.node),
    };
    const here = { ...place, ...sides, tags };
    const what =
      value === undefined ? `objects whose "${tag}" is ${text}` : `the branch whose "${tag}" is ${valuesText([value])}`;
    if (was && is) walk.visit({ ...here, only: 'object' });
    else if (is && tolerant && !enforces)
      walk.report({ effect: 'safe', rule: 'tagged-branch', message: `Now also describes ${what}.`, place: here });
    else reportGap(walk, here, was ? 'narrower' : 'wider', { rule: 'tagged-branch', what });
  }
  return true;
}

/** The cases of a default branch. A relay's plain record has them too, so that it can become the union of its subtypes. */
function defaultCasesOf({ node, version, relay }: Side, tag: string): Cases | undefined {
  const isUnion = node.tagged?.tag === tag;
  if (!isUnion && !(relay && version.id === 'before' && version.role === 'output')) return undefined;
  const fallback = isUnion ? node.tagged?.fallback : node;
  const field = fallback?.object.fields.get(tag);
  const texts = [...(field?.required ? [] : [ABSENT]), ...(field?.node.types.size === 0 ? [] : [OTHER])];
  return fallback && new Map(texts.map((text) => [text, { value: undefined, node: fallback }]));
}

function casesOf(side: Side, tag: string, { tags = new Map() }: ComparedPosition): Cases | undefined {
  const branches = branchesBy(side, tag);
  if (!branches) return defaultCasesOf(side, tag);
  const cases: Cases = new Map(side.node.tagged?.tag === tag && !tags.has(tag) ? defaultCasesOf(side, tag) : []);
  for (const { values, node } of branches) {
    for (const value of values) {
      const admitsTag = ([name, given]: [string, unknown]): boolean => {
        const field = node.object.fields.get(name);
        return field === undefined || side.version.admits(field.node, given);
      };
      const isPicked = !tags.has(tag) || tags.get(tag) === value;
      if (isPicked && [...tags, [tag, value] as [string, unknown]].every(admitsTag)) {
        cases.set(canonical(value), { value, node });
      }
    }
  }
  return cases;
}

function branchesBy(side: Side, tag: string): readonly { values: readonly unknown[]; node: SchemaNode }[] | undefined {
  const { node } = side;
  if (node.tagged?.tag === tag) return node.tagged.branches;
  // A union with another tag may have this one in each of its branches. They are picked in a later step.
  const holders = node.tagged?.branches.map((branch) => branch.node) ?? [node];
  const lists = holders.map((holder) => tagValuesOf(at(side, holder), tag));
  return lists.includes(undefined) ? undefined : [{ values: lists.flat(), node }];
}
