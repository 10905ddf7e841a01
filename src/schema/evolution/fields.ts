import { canonical } from '../../common/json.ts';
import type { Field, ObjectShape, SchemaNode } from '../model/node.ts';
import { seesEveryKey } from '../model/object-shape.ts';
import { compareAbsence, readingOfAbsent } from './absence.ts';
import { type Change, isWatched, memberOf, type ComparedPosition, reportGap, type Walk } from './change.ts';
import { requiredNames } from './gaps.ts';
import { hasKind } from './kinds.ts';
import { refuses, type Side, someNodeBelow } from './version.ts';

/** Compares the named fields of two objects. */
export function compareFields(walk: Walk, place: ComparedPosition): void {
  const [before, after] = [place.before.node.object, place.after.node.object];
  const names = [...new Set([...before.fields.keys(), ...after.fields.keys()])];
  walk.budget.spend(names.length);
  for (const name of names.sort()) {
    if (place.tags?.has(name)) continue;
    const [was, is] = [before.fields.get(name), after.fields.get(name)];
    if (was && is) compareKept(walk, place, was, is);
    else if (was) compareRemoved(walk, place, was);
    else compareAdded(walk, place, is!);
  }
  if (!walk.exact) compareRenames(walk, place);
}

/** Whether the old version could refuse a valid object for the lack of the keys that it drops. */
export function missesDroppedKeys(place: ComparedPosition): boolean {
  const { node } = place.before;
  return isWatched(place) || node.rules.minProperties > requiredNames(node).length || node.mentions.some(seesEveryKey);
}

function compareKept(walk: Walk, place: ComparedPosition, was: Field, is: Field): void {
  const key = is.name;
  const member = memberOf(place, key, [was.node, is.node]);
  walk.visit(member);
  compareAbsence(walk, member, was, is);
  if (walk.exact && was.required !== is.required) {
    walk.report({ effect: 'safe', rule: 'required', message: 'Whether it is required changed.', place, key });
  }

  const refused = refuses(place.after, key);
  if (refused !== refuses(place.before, key)) {
    reportGap(walk, place, refused ? 'narrower' : 'wider', { rule: 'keys', what: 'this key' }, key);
  }
  const [before, after] = [place.before.node.object, place.after.node.object];
  const joined = (shape: ObjectShape, field: Field, other: ObjectShape): string =>
    canonical(namesOfField(shape, field).flatMap(({ name }) => (other.fields.has(name) ? name : [])));
  if (joined(before, was, after) !== joined(after, is, before)) {
    const message = 'Its `x-renamed-from` link with another existing field changed.';
    walk.report({ effect: 'incompatible', rule: 'field-renamed', message, place, key });
  }
}

function compareRemoved(walk: Walk, place: ComparedPosition, was: Field): void {
  const key = was.name;
  const remaining = place.after.node.object.child(key);
  if (!remaining || was.declared) {
    return walk.report({
      effect: 'incompatible',
      rule: 'field-removed',
      message: 'The field was removed.',
      place,
      key,
    });
  }
  const member = memberOf(place, key, [was.node, remaining]);
  walk.visit(member);
  compareAbsence(walk, member, was, undefined);
}

function compareAdded(walk: Walk, place: ComparedPosition, field: Field): void {
  const key = field.name;
  const before = place.before.node.object;
  const report = (change: Omit<Change, 'place'>): void => walk.report({ ...change, place, key });

  // A key that the old version kept, and a field's older name, each bring the values that callers already send.
  const kept = before.child(key);
  const older = namesOfField(place.after.node.object, field).flatMap(({ name }) => before.fields.get(name) ?? [])[0];
  if (kept) walk.visit(memberOf(place, key, [kept, field.node]));
  if (older) walk.visit(memberOf(place, older.name, [older.node, field.node], key));

  const isOlder = ({ name }: Field): boolean => name === older?.name;
  const absence = readingOfAbsent(place.after, field);
  if (absence.kind === 'error' && !older) {
    report({ effect: 'narrower', rule: 'required', message: 'A required field was added.' });
  } else if (older && kept) {
    report({ effect: 'incompatible', rule: 'field-renamed', message: 'A key that held data now renames a field.' });
  } else if (older && place.after.node.object.renames.filter((history) => history.some(isOlder)).length > 1) {
    report({ effect: 'incompatible', rule: 'field-renamed', message: `"${older.name}" already has a newer name.` });
  } else if (older) {
    report({ effect: 'needs-reader', rule: 'field-renamed', message: `A new name for "${older.name}" was added.` });
  } else if (someNodeBelow(field.node, walk.budget, isCritical)) {
    report({ effect: 'needs-reader', rule: 'field-critical', message: 'A critical field was added.' });
  } else if (kept === undefined || field.declared) {
    report({ effect: 'safe', rule: 'field-added', message: 'A field was added.' });
  }

  const isSupplied = older !== undefined || (field.required && absence.kind === 'default');
  const { mentions, rules } = place.after.node;
  // A required default that is supplied under the older name does not reach the new one until it is filled in.
  const splitsNames = place.comparedWith === 'names' && older?.required && absence.kind === 'default';
  const isCompared = rules.values || place.comparedWith === 'constants' || splitsNames;
  if (isSupplied && (mentions.some(seesEveryKey) || isCompared || rules.maxProperties < Infinity)) {
    const message = 'The new field is filled in before a rule that counts or compares keys is checked.';
    report({ effect: 'narrower', rule: 'field-added', message, doubtful: true });
  }
  if (!kept && (before.kind === 'map' || missesDroppedKeys(place))) {
    const message = 'The old version drops or refuses the new field, and may then find the object invalid.';
    report({ effect: 'wider', rule: 'field-added', message, doubtful: true });
  }
}

function isCritical(node: SchemaNode): boolean {
  return node.traits.critical;
}

// The names of a renamed field are compared one by one, but a decoder passes values between them. That changes nothing
// while they read a value alike. Once they differ in what they drop, fill or do with null, a result depends on which
// name won, and an edit that is safe for each name alone can change it. No proof is attempted for such an edit.

/** The names that a field has had, newest first; just its own if it was never renamed. */
export function namesOfField(shape: ObjectShape, field: Field): readonly Field[] {
  return shape.renames.find((history) => history.includes(field)) ?? [field];
}

/** Reports each renamed field that changed while its names, in either version, do not read a value alike. */
export function compareRenames(walk: Walk, place: ComparedPosition): void {
  const { fields } = place.before.node.object;
  for (const names of place.after.node.object.renames) {
    const earlier = names.flatMap(({ name }) => fields.get(name) ?? []);
    if (earlier.length === 0) continue;
    const versions = [
      [place.before, earlier],
      [place.after, names],
    ] as const;
    const changed = (differ: (was: Field, is: Field) => boolean): boolean =>
      names.some((field) => !fields.has(field.name) || differ(fields.get(field.name)!, field));

    const nullsDiverge =
      versions.some(([, each]) => differInNulls(each)) && changed((was, is) => blanksOf(was) !== blanksOf(is));
    const membersDiverge =
      versions.some(([side, each]) => differInMembers(walk, place, side, each)) &&
      changed((was, is) => walk.differs(memberOf(place, is.name, [was.node, is.node])));
    if (!nullsDiverge && !membersDiverge) continue;
    const listed = new Intl.ListFormat('en').format(names.map(({ name }) => `"${name}"`));
    const message = `${listed} are one field but differ in their ${nullsDiverge ? 'null or zero' : 'members'}; give them the same schema.`;
    walk.report({ effect: 'incompatible', rule: 'field-renamed', message, place, key: names[0]!.name, doubtful: true });
  }
}

/** All that decides what a name makes of null, of a zero and of no value. */
function blanksOf(field: Field): string {
  return canonical([zerosOf(field), field.required, field.node.zero ?? null, field.node.traits.default ?? null]);
}

function zerosOf({ node }: Field): string {
  return [node.nullable, ...[...node.types].filter((type) => node.admitsEmpty(type)).sort()].join();
}

/** A zero that only some names take leaves the others to be filled, and null may then win or lose against it. */
function differInNulls(names: readonly Field[]): boolean {
  return names.some(({ node }) => node.nullable) && new Set(names.map(zerosOf)).size > 1;
}

function differInMembers(
  walk: Walk,
  place: ComparedPosition,
  side: Side,
  [newest, ...older]: readonly Field[],
): boolean {
  if (![newest!, ...older].some(({ node }) => hasKind(node, 'object') || hasKind(node, 'array'))) return false;
  const within = { ...place, before: side, after: side };
  return older.some(({ name, node }) => walk.differs(memberOf(within, name, [node, newest!.node])));
}
