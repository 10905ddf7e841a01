// Compares two objects: the fields added, removed and renamed, what a missing one reads as, and the other keys.
import { canonical, getOwn, isObject } from '../../common/json.ts';
import { childPointer } from '../../common/pointer.ts';
import {
  type Absence,
  absenceOf,
  type Field,
  type ObjectKind,
  type ObjectShape,
  type SchemaNode,
} from '../model/node.ts';
import { seesEveryKey } from '../model/object-shape.ts';
import { bothWays, type Change, type ComparedPosition, isWatched, memberOf, reportGap, type Walk } from './change.ts';
import type { Effect, Rule } from './finding.ts';
import { hasMembers, requiredNames } from './gaps.ts';
import { Implication } from './implication.ts';
import { mayOverlap, stringsMatching, unusedKey } from './samples.ts';
import { inBranch, refuses, type Side, someNodeBelow } from './version.ts';

const KIND_NAMES: Readonly<Record<ObjectKind, string>> = {
  record: 'a record, which drops unknown keys,',
  open: 'an open object, which keeps unknown keys,',
  map: 'a map',
  'free-form': 'a free-form object',
};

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
function missesDroppedKeys(place: ComparedPosition): boolean {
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
    const message = 'The field was removed.';
    return walk.report({ effect: 'incompatible', rule: 'field-removed', message, place, key });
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
  } else if (someNodeBelow(field.node, walk.budget, (node) => node.traits.critical)) {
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

/** The names that a field has had, newest first; just its own if it was never renamed. */
function namesOfField(shape: ObjectShape, field: Field): readonly Field[] {
  return shape.renames.find((history) => history.includes(field)) ?? [field];
}

/**
 * Reports each renamed field that changed while its names, in either version, do not read a value alike. The names are
 * compared one by one, but a decoder passes values between them. Once they differ in what they drop, fill or do with
 * null, a result depends on which name won, so an edit that is safe for each name alone is not proven safe.
 */
function compareRenames(walk: Walk, place: ComparedPosition): void {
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
      versions.some(([, each]) => differInNulls(each)) &&
      changed((was, is) => emptyHandlingOf(was) !== emptyHandlingOf(is));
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
function emptyHandlingOf(field: Field): string {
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
  if (![newest!, ...older].some(({ node }) => hasMembers(node))) return false;
  const within = { ...place, before: side, after: side };
  return older.some(({ name, node }) => walk.differs(memberOf(within, name, [node, newest!.node])));
}

/** What a missing field reads as. The names of a renamed field share a default, and one of them meets a requirement. */
function readingOfAbsent({ node, relay }: Side, field: Field | undefined): Absence {
  if (!field) return { kind: 'missing' };
  const names = node.object.renames.find((history) => history.includes(field)) ?? [];
  const shared = names.map((each) => absenceOf(each, relay));
  const first = (kind: Absence['kind']): Absence | undefined => shared.find((absence) => absence.kind === kind);
  return first('default') ?? first('error') ?? absenceOf(field, relay);
}

/** Compares what the two versions make of an object that lacks the field at `member`. */
function compareAbsence(walk: Walk, member: ComparedPosition, was: Field, is: Field | undefined): void {
  const { place } = member.holder!;
  const [before, after] = [readingOfAbsent(place.before, was), readingOfAbsent(place.after, is)];
  const report = (effect: Effect, rule: Rule, message: string, { doubtful = false } = {}): void =>
    walk.report({ effect, rule, message, doubtful, place, key: was.name });

  if (before.kind === 'error' || after.kind === 'error') {
    if (before.kind === after.kind) return;
    if (after.kind === 'error') return report('narrower', 'required', 'It must now be given.');
    const stillWritten = is?.required === true;
    const message = stillWritten ? 'It now has a default, so it may be left out.' : 'It is no longer required.';
    return report(stillWritten ? 'needs-reader' : 'wider', 'required', message);
  }
  if (readsAlike(before, after, was.node)) {
    if (branchesMayRequire(place) && !sameDefault(was.node, is?.node)) {
      report('incompatible', 'default', 'Its default changed.', { doubtful: true });
    }
    const shift = before.kind === 'default' && was.required !== is?.required && shiftOfSupply(place, was.required);
    if (shift) walk.report({ ...shift, rule: 'required', place, key: was.name });
    return;
  }

  const message = describeShift(before, after, member.secret);
  const isFilled = ({ relay }: Side, field?: Field): boolean =>
    field !== undefined && !relay && !field.conditional && !field.node.traits.explicitPresence;
  if (before.kind === 'default' || after.kind === 'default') {
    report('incompatible', sameDefault(was.node, is?.node) ? 'absence' : 'default', message);
  } else if (isFilled(place.before, was) && isFilled(place.after, is)) {
    walk.reportZero({ effect: 'incompatible', rule: 'zero', message, place, key: was.name }, member);
  } else {
    report('incompatible', 'absence', message);
  }
}

/** A value for a message. A list or an object may have a secret inside, so only an empty one is spelled out. */
export function shownValue(value: unknown, secret: boolean): string {
  if (secret) return 'a secret value';
  const text = canonical(value);
  if (typeof value === 'object' && value !== null && text.length > 2) return Array.isArray(value) ? '[…]' : '{…}';
  return text.length > 40 ? `${text.slice(0, 39)}…` : text;
}

function describeShift(before: Absence, after: Absence, secret: boolean): string {
  const [was, is] = [before, after].map((absence) =>
    'value' in absence ? shownValue(absence.value, secret && absence.kind === 'default') : 'missing',
  );
  return was === is ? 'Its default changed.' : `When left out it reads as ${is}, where it used to read as ${was}.`;
}

/** A required default is supplied before validation and an optional one after, which some checks can tell apart. */
function shiftOfSupply(
  { before, after, comparedWith }: ComparedPosition,
  wasRequired: boolean,
): Pick<Change, 'effect' | 'message' | 'doubtful'> | undefined {
  const counts = `Its default ${wasRequired ? 'no longer' : 'now'} counts`;
  if (comparedWith === 'constants') {
    return { effect: 'incompatible', message: `${counts} against an \`enum\` or \`const\`.`, doubtful: true };
  }
  const effect = wasRequired ? 'narrower' : 'needs-reader';
  if (comparedWith === 'names') return { effect, message: `${counts} when the names of a renamed field are compared.` };
  const needsOptional = ({ node }: Side): boolean => node.rules.minProperties > requiredNames(node).length;
  return [before, after].some(needsOptional) ? { effect, message: `${counts} towards \`minProperties\`.` } : undefined;
}

/** A default is also used when every untagged branch requires the field. */
function branchesMayRequire({ before, after }: ComparedPosition): boolean {
  return before.node.unions.length > 0 || after.node.unions.length > 0;
}

function sameDefault(before: SchemaNode, after: SchemaNode | undefined): boolean {
  return canonical(before.traits.default) === canonical(after?.traits.default);
}

function readsAlike(before: Absence, after: Absence, node: SchemaNode): boolean {
  if (!('value' in before && 'value' in after)) return before.kind === after.kind;
  return canonical(knownPart(before.value, node)) === canonical(knownPart(after.value, node));
}

/** A record's default may grow along with the record. */
function knownPart(value: unknown, node: SchemaNode): unknown {
  if (!isObject(value) || node.tagged || node.unions.length > 0 || node.object.kind !== 'record') return value;
  const known = Object.keys(value).flatMap((key) => {
    const child = node.object.child(key);
    return child ? [[key, knownPart(getOwn(value, key), child)] as const] : [];
  });
  return Object.fromEntries(known);
}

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
  const report = (effect: Effect, message: string): void =>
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
