// Judges a change to a schema or a contract.
//
// The two versions are walked side by side, breadth first, and each pair of nodes is compared once. That ends the walk
// on a recursive schema, and reports a change to a shared definition at the shortest path that reaches it. Every step
// looks only at its own position, so the verdict is the worst of what the steps report.
import { pointerKeys } from '../../common/pointer.ts';
import { type Contract, type Role, roleOf, type Schema } from '../contract.ts';
import { readsInt64Strings } from '../decoding/values.ts';
import type { Keywords } from '../keywords.ts';
import { modelOf } from '../model/model.ts';
import { itemOf, type SchemaNode } from '../model/node.ts';
import { childrenOf, otherKeysIn, viewsOf } from '../model/views.ts';
import { bothWays, type Change, type ComparedPosition, memberOf, pathOf, reportGap, Walk } from './change.ts';
import { type Comparison, type Effect, type Finding, findingOf, summarize, unproven, verdictOf } from './finding.ts';
import { gapsBetween, hasKind, isIntegral, isScalar, type Kind, kindsOf, valuesText } from './gaps.ts';
import { compareFields, compareOtherKeys, reportKindChange } from './objects.ts';
import { compareRelayed } from './relayed.ts';
import { compareAlternatives, compareFitting, compareGuards, compareTagged, needsAlternatives } from './unions.ts';
import { type Mode, Version } from './version.ts';
import { WitnessFinder } from './witness.ts';
import { placeFinder } from './written-place.ts';

interface CompareOptions {
  readonly role: Role;
  /** How each version is decoded. By default it is neither a relay nor raw. */
  readonly before?: Mode;
  readonly after?: Mode;
  /** False skips the search for witnesses, so that a break which only a witness could prove stays `unproven`. */
  readonly witnesses?: boolean;
  /** Each finding also says where it was `written`. */
  readonly places?: boolean;
}

export type ContractOptions = Pick<CompareOptions, 'witnesses' | 'places'>;

const KINDS = {
  activity: 'an activity',
  workflow: 'a workflow',
  'workflow-activity': 'an exposed workflow',
  hook: 'a hook',
  trigger: 'a trigger',
};

const TOO_COMPLEX = 'It changed, and has too many combinations of branches to compare.';

/** Judges a change between two schemas that `readSchema` returned. Undefined is no schema: plain JSON. */
export function compareSchemas(
  before: Schema | undefined,
  after: Schema | undefined,
  options: CompareOptions,
): Comparison {
  const compare = (was: Schema | undefined, is: Schema | undefined): Finding[] => findingsBetween(was, is, options);
  const isRelay = options.after?.relay ?? options.after?.raw;
  return summarize(isRelay ? compareRelayed(before, after, compare) : compare(before, after));
}

function findingsBetween(before: Schema | undefined, after: Schema | undefined, options: CompareOptions): Finding[] {
  const { role, witnesses = true } = options;
  const older = new Version('before', before, role, options.before);
  const newer = new Version('after', after, role, options.after);
  const secret = older.root.node.traits.secret || newer.root.node.traits.secret;
  const found = new Walk(comparePlace).run({ before: older.root, after: newer.root, path: '', watched: false, secret });
  const changes = before === undefined || after === undefined ? asOneChange(found.changes, before) : found.changes;
  const finder = witnesses && !found.abandoned ? new WitnessFinder(older, newer) : undefined;
  const placeOf = options.places ? placeFinder(before, after) : undefined;

  const findings = withoutRepeats(changes).map((change): Finding => ({
    ...judge(change, role, finder),
    ...(placeOf && { written: placeOf(change) }),
  }));
  if (found.abandoned) findings.push(unproven(found.abandoned.path, TOO_COMPLEX));
  return findings;
}

/** Judges a change to all that a caller of one activity depends on. */
export function compareContracts(before: Contract, after: Contract, wanted: ContractOptions = {}): Comparison {
  if (before.calling !== after.calling) return summarize([changeOfCalling(after)]);
  const findings = (['input', 'output'] as const).flatMap((role): Finding[] => {
    const options = { role: roleOf(after, role), before, after, ...wanted };
    const isList = role === 'input' && after.calling !== undefined;
    const found = isList
      ? compareArguments(before.input, after.input, options)
      : compareSchemas(before[role], after[role], options).findings;
    return found.map((finding) => ({ role, ...finding }));
  });
  if (before.private !== after.private) {
    const [verdict, message] = after.private
      ? (['breaking', 'The activity was made private.'] as const)
      : (['ordered', 'The activity was made public.'] as const);
    findings.push(findingOf('', 'private', verdict, message));
  }
  if (before.kind !== after.kind) findings.push(changeOfKind(before, after));
  return summarize(findings);
}

/** Payloads mean something else on each side of this change, so the schemas are not compared. */
function changeOfCalling({ calling }: Contract): Finding {
  const ways = ['one input', "a list of arguments, as a plain worker's code does"];
  const [was, is] = calling === undefined ? ways.toReversed() : ways;
  return findingOf('', 'calling', 'breaking', `It took ${was}, and now takes ${is}.`);
}

/** A caller passes no more arguments than are declared, so a list with no rest parameter ends after its last. */
function compareArguments(before: Schema | undefined, after: Schema | undefined, options: CompareOptions): Finding[] {
  const [was, is] = [before, after].map((list) =>
    typeof list === 'object' && list.type === 'array' && list.items === undefined
      ? { maxItems: (list as Keywords).prefixItems?.length ?? 0, ...list, items: false }
      : list,
  ) as (Keywords | undefined)[];
  return compareSchemas(was, is, options).findings.map((finding) => {
    if (finding.path !== '' || finding.rule !== 'bound') return finding;
    const message = `It took ${countOfArguments(was!)}, and now takes ${countOfArguments(is!)}.`;
    const firstNeeded = was!.minItems ?? 0;
    const subject = (is!.minItems ?? 0) > firstNeeded ? `/prefixItems/${firstNeeded}` : '';
    const written = finding.written && { written: { ...finding.written, subject, isOfField: true } };
    return { ...finding, ...findingOf('', 'arguments', finding.verdict, message), ...written };
  });
}

function countOfArguments({ minItems = 0, maxItems = Infinity, prefixItems = [], items }: Keywords): string {
  const most = items === false ? Math.min(maxItems, prefixItems.length) : maxItems;
  if (most === minItems) return most === 1 ? '1 argument' : `${most} arguments`;
  return `${minItems} ${most === Infinity ? 'or more' : `to ${most}`} arguments`;
}

/** An exposed workflow still takes what a plain one does. No other kind is called in the way of another. */
function changeOfKind(before: Contract, after: Contract): Finding {
  const [was, is] = [before.kind ?? 'activity', after.kind ?? 'activity'] as const;
  const verdict = was === 'workflow' && is === 'workflow-activity' ? 'ordered' : 'breaking';
  return findingOf('', 'kind', verdict, `It was ${KINDS[was]}, and is now ${KINDS[is]}.`);
}

function judge(change: Change, role: Role, finder: WitnessFinder | undefined): Finding {
  const verdict = verdictOf(change.effect, role);
  const evidence = verdict === 'breaking' ? finder?.find(change, writersOf(change.effect, role)) : undefined;
  const isUnproven = verdict === 'breaking' && change.doubtful && !evidence;
  if (isUnproven) return unproven(pathOf(change), change.message);
  return { ...findingOf(pathOf(change), change.rule, verdict, change.message), ...evidence };
}

/** The versions whose payloads can show a break. Existing callers write inputs, and read outputs. */
function writersOf(effect: Effect, role: Role): Version['id'][] {
  if (role === 'input') return ['before'];
  return effect === 'wider' ? ['after'] : ['before', 'after'];
}

/** Gaining or losing a schema is a break as a whole, unless that schema changes nothing. */
function asOneChange(changes: readonly Change[], before: Schema | undefined): Change[] {
  const shown = changes.find((change) => change.rule === 'object-kind') ?? changes[0];
  if (!shown) return [];
  const message = before === undefined ? 'It now has a schema, where it took any JSON.' : 'It no longer has a schema.';
  return [{ ...shown, effect: 'incompatible', rule: 'schema', message, path: '', doubtful: false }];
}

function withoutRepeats(changes: readonly Change[]): Change[] {
  const covered = new Set(changes.filter((change) => !change.fallback).map(pathOf));
  const counted = changes.filter((change) => !change.fallback || !covered.has(pathOf(change)));
  const byText = counted.map((change) => [`${pathOf(change)} ${change.effect} ${change.message}`, change] as const);
  return [...new Map(byText.toReversed()).values()].reverse();
}

/** Whether a finding reports a field that the older schema lacks. */
export function addsField(finding: Finding, before: Schema | undefined): boolean {
  const mayAdd = ['field-added', 'field-renamed', 'field-critical', 'required'].includes(finding.rule);
  return mayAdd && !hasField(before, finding.path);
}

/** Whether a schema has a named field, in any of its branches, at the path of a finding. */
export function hasField(schema: Schema | undefined, path: string): boolean {
  const keys = pointerKeys(path);
  const name = keys.pop();
  if (schema === undefined || name === undefined) return false;
  const holders = keys.reduce(membersAt, [modelOf(schema).root]);
  return viewsOf(holders, undefined).some((view) => view.object.fields.has(name));
}

function membersAt(nodes: readonly SchemaNode[], key: string): SchemaNode[] {
  const views = viewsOf(nodes, undefined);
  const lists = views.filter((view) => view.types.has('array'));
  const objects = views.filter((view) => view.types.has('object'));
  if (key !== '*') return [...childrenOf(objects, key), ...(/^\d+$/.test(key) ? childrenOf(lists, Number(key)) : [])];
  return [...lists.map((list) => list.array.rest), ...objects.flatMap(({ object }) => otherKeysIn(object))];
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
    const effect = before.nullable ? 'narrower' : 'wider';
    reportGap(walk, place, effect, { rule: 'nullable', what: 'null', examples: [null] });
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
  const readsDigits = (node: SchemaNode): boolean => readsInt64Strings([node]);
  if (hasKind(before, 'number') && hasKind(after, 'number') && readsDigits(before) !== readsDigits(after)) {
    const effect = readsDigits(after) ? 'needs-reader' : 'narrower';
    const message = `${readsDigits(after) ? 'Now' : 'No longer'} reads a string of digits as an integer.`;
    const examples = ['1', String(before.rules.minimum?.value ?? 0)];
    walk.report({ effect, rule: 'format', message, place, examples });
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
  if (!isScalar(kind)) compareFitting(walk, place, kind);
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
    walk.visit(memberOf(place, index, [itemOf(before, index), itemOf(after, index)], index < named ? index : '*'));
  }
}
