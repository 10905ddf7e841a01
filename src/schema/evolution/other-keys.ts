import { childPointer } from '../../common/pointer.ts';
import type { ObjectKind, ObjectShape, SchemaNode } from '../model/node.ts';
import { bothWays, type Change, type ComparedPosition, memberOf, reportGap, type Walk } from './change.ts';
import { missesDroppedKeys } from './fields.ts';
import { hasMembers } from './gaps.ts';
import { Implication } from './implication.ts';
import { mayOverlap, stringsMatching, unusedKey } from './samples.ts';
import { inBranch, type Side } from './version.ts';

const KIND_NAMES: Readonly<Record<ObjectKind, string>> = {
  record: 'a record, which drops unknown keys,',
  open: 'an open object, which keeps unknown keys,',
  map: 'a map',
  'free-form': 'a free-form object',
};

/** Reports an object whose keys have become data, or have stopped being data. Nothing more is worth saying of it. */
export function reportKindChange(walk: Walk, place: ComparedPosition): boolean {
  const [before, after] = [place.before.node.object, place.after.node.object];
  const isKeyed = ({ kind }: ObjectShape): boolean => kind === 'map' || kind === 'free-form';
  if (!(before.kind === 'record' && isKeyed(after)) && !(isKeyed(before) && after.kind === 'record')) return false;
  const message = `Changed from ${KIND_NAMES[before.kind]} to ${KIND_NAMES[after.kind].replace(/,$/, '')}.`;
  const [pattern] = [...before.patterns.keys(), ...after.patterns.keys()];
  const key = before.others || after.others || !pattern ? unusedKey(before, after) : keyMatching(pattern);
  walk.report({ effect: 'incompatible', rule: 'object-kind', message, place, key, path: place.path });
  return true;
}

/** Compares what two objects do with the keys that are not named fields. */
export function compareOtherKeys(walk: Walk, place: ComparedPosition): void {
  const [before, after] = [place.before.node.object, place.after.node.object];
  const patterns = [...new Set([...before.patterns.keys(), ...after.patterns.keys()])];
  walk.budget.spend(patterns.length ** 2);
  compareRule(walk, place, unusedKey(before, after), 'other keys', [before.others, after.others], false);
  for (const pattern of patterns) {
    const nodes = [before, after].map((shape) => shape.patterns.get(pattern) ?? shape.others);
    const neighbours = patterns.filter((other) => other !== pattern && mayOverlap(pattern, other));
    const key = keyMatching(pattern);
    compareRule(walk, place, key, `keys that match ${pattern}`, nodes, neighbours.length > 0);
    if (neighbours.length > 0 && mayInterfere(walk, place, pattern)) {
      const message = `The rule for keys that match ${pattern} changed, and they may also match ${neighbours[0]}.`;
      walk.report({ effect: 'incompatible', rule: 'keys', message, doubtful: true, place, key, path: anyKey(place) });
    }
  }
  compareNames(walk, place);
}

/** `nodes` has what each version decodes these keys by; undefined where it drops or refuses them. */
function compareRule(
  walk: Walk,
  place: ComparedPosition,
  key: string,
  keys: string,
  [before, after]: readonly (SchemaNode | undefined)[],
  doubtful: boolean,
): void {
  const report = (effect: Change['effect'], message: string): void =>
    walk.report({ effect, rule: 'keys', message, doubtful, place, key, path: anyKey(place) });
  const drops = ({ node }: Side): boolean => node.object.kind === 'record';
  if (before && after) walk.visit(memberOf(place, key, [before, after], '*'));
  else if (before && drops(place.after)) report('incompatible', `Now drops ${keys}.`);
  else if (before) report('narrower', `No longer allows ${keys}.`);
  else if (after && !drops(place.before)) report('wider', `Now also allows ${keys}.`);
  else if (after) report(missesDroppedKeys(place) ? 'wider' : 'needs-reader', `Now keeps ${keys}.`);
}

/**
 * A key that matches two patterns is decoded by both. Comparing them one at a time then holds only while the patterns
 * stay, and while a changed one has no members whose names would be pooled with those of the other.
 */
function mayInterfere(walk: Walk, { before, after }: ComparedPosition, pattern: string): boolean {
  const [was, is] = [before.node.object.patterns.get(pattern), after.node.object.patterns.get(pattern)];
  if (!was || !is) return true;
  return [was, is].some(hasMembers) && !walk.sameness.sides(inBranch(before, was), inBranch(after, is));
}

function compareNames(walk: Walk, place: ComparedPosition): void {
  for (const [effect, more, fewer] of bothWays(place)) {
    if (new Implication(walk).keysFit(more, fewer)) continue;
    const { rules } = fewer.node.object.keys!;
    const keys = ['', 'a', 'A', '0', '-', 'a'.repeat(Math.min(rules.maxLength + 1, 1000))];
    const examples = keys.flatMap((key) => ['a', 1, {}].map((value) => ({ [key]: value })));
    const doubtful = more.node.object.keys !== undefined;
    reportGap(walk, place, effect, { rule: 'keys', what: 'some names of keys (`propertyNames`)', examples, doubtful });
  }
}

function keyMatching(pattern: string): string {
  return stringsMatching(pattern)[0] ?? pattern;
}

function anyKey(place: ComparedPosition): string {
  return childPointer(place.path, '*');
}
