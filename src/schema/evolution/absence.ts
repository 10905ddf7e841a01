import { canonical, getOwn, isObject } from '../../common/json.ts';
import { type Absence, absenceOf, type Field, type SchemaNode } from '../model/node.ts';
import type { Change, ComparedPosition, Walk } from './change.ts';
import { requiredNames } from './gaps.ts';
import type { Side } from './version.ts';

/** What a missing field reads as. The names of a renamed field share a default, and one of them meets a requirement. */
export function readingOfAbsent({ node, relay }: Side, field: Field | undefined): Absence {
  if (!field) return { kind: 'missing' };
  const names = node.object.renames.find((history) => history.includes(field)) ?? [];
  const shared = names.map((each) => absenceOf(each, relay));
  const first = (kind: Absence['kind']): Absence | undefined => shared.find((absence) => absence.kind === kind);
  return first('default') ?? first('error') ?? absenceOf(field, relay);
}

/** Compares what the two versions make of an object that lacks the field at `member`. */
export function compareAbsence(walk: Walk, member: ComparedPosition, was: Field, is: Field | undefined): void {
  const { place } = member.holder!;
  const [before, after] = [readingOfAbsent(place.before, was), readingOfAbsent(place.after, is)];
  const change = (effect: Change['effect'], rule: Change['rule'], message: string): Change => ({
    effect,
    rule,
    message,
    place,
    key: was.name,
  });

  if (before.kind === 'error' || after.kind === 'error') {
    if (before.kind === after.kind) return;
    if (after.kind === 'error') return walk.report(change('narrower', 'required', 'It must now be given.'));
    const stillWritten = is?.required === true;
    const message = stillWritten ? 'It now has a default, so it may be left out.' : 'It is no longer required.';
    return walk.report(change(stillWritten ? 'needs-reader' : 'wider', 'required', message));
  }
  if (readsAlike(before, after, was.node)) {
    if (branchesMayRequire(place) && !sameDefault(was.node, is?.node)) {
      walk.report({ ...change('incompatible', 'default', 'Its default changed.'), doubtful: true });
    }
    const shift = before.kind === 'default' && was.required !== is?.required && shiftOfSupply(place, was.required);
    if (shift) walk.report({ ...shift, rule: 'required', place, key: was.name });
    return;
  }

  const message = describeShift(before, after, member.secret);
  const isFilled = ({ relay }: Side, field?: Field): boolean =>
    field !== undefined && !relay && !field.conditional && !field.node.traits.explicitPresence;
  if (before.kind === 'default' || after.kind === 'default') {
    walk.report(change('incompatible', sameDefault(was.node, is?.node) ? 'absence' : 'default', message));
  } else if (isFilled(place.before, was) && isFilled(place.after, is)) {
    walk.reportZero(change('incompatible', 'zero', message), member);
  } else {
    walk.report(change('incompatible', 'absence', message));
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
