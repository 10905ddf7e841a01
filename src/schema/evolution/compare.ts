import { pointerKeys } from '../../common/pointer.ts';
import { type Contract, type Role, roleOf, type Schema } from '../contract.ts';
import { modelOf } from '../model/model.ts';
import type { SchemaNode } from '../model/node.ts';
import { childrenOf, viewsOf } from '../model/views.ts';
import { type Change, pathOf, type ComparedPosition } from './change.ts';
import { type Comparison, type Effect, type Finding, remedyFor, type Rule, summarize, verdictOf } from './finding.ts';
import { type Mode, Version } from './version.ts';
import { changesBetween } from './walk.ts';
import { WitnessFinder } from './witness.ts';

export interface CompareOptions {
  readonly role: Role;
  /** How each version is decoded. By default it is neither a relay nor raw. */
  readonly before?: Mode;
  readonly after?: Mode;
  /** False skips the search for witnesses, so that a break which only a witness could prove stays `unproven`. */
  readonly witnesses?: boolean;
}

const KINDS = {
  activity: 'an activity',
  workflow: 'a workflow',
  'workflow-activity': 'an exposed workflow',
  hook: 'a hook',
  trigger: 'a trigger',
};

/** Judges a change between two schemas that `readSchema` returned. Undefined is no schema: plain JSON. */
export function compareSchemas(
  before: Schema | undefined,
  after: Schema | undefined,
  options: CompareOptions,
): Comparison {
  const { role, witnesses = true } = options;
  const older = new Version('before', before, role, options.before);
  const newer = new Version('after', after, role, options.after);
  const found = changesBetween(older, newer);
  const changes = before === undefined || after === undefined ? asOneChange(found.changes, before) : found.changes;
  const finder = witnesses && !found.abandoned ? new WitnessFinder(older, newer) : undefined;

  const findings = withoutRepeats(changes).map((change) => judge(change, role, finder));
  if (found.abandoned) findings.push(tooComplex(found.abandoned));
  return summarize(findings);
}

/** Judges a change to all that a caller of one activity depends on. */
export function compareContracts(before: Contract, after: Contract, { witnesses = true } = {}): Comparison {
  const findings = (['input', 'output'] as const).flatMap((role): Finding[] => {
    const comparison = compareSchemas(before[role], after[role], {
      role: roleOf(after, role),
      before,
      after,
      witnesses,
    });
    return comparison.findings.map((finding) => ({ role, ...finding }));
  });
  if (before.private !== after.private) {
    const [verdict, message] = after.private
      ? (['breaking', 'The activity was made private.'] as const)
      : (['ordered', 'The activity was made public.'] as const);
    findings.push({ path: '', rule: 'private', verdict, message, remedy: remedyFor('private', verdict) });
  }
  if (before.kind !== after.kind) findings.push(changeOfKind(before, after));
  return summarize(findings);
}

/** An exposed workflow still takes what a plain one does. No other kind is called in the way of another. */
function changeOfKind(before: Contract, after: Contract): Finding {
  const [was, is] = [before.kind ?? 'activity', after.kind ?? 'activity'] as const;
  const verdict = was === 'workflow' && is === 'workflow-activity' ? 'ordered' : 'breaking';
  const message = `It was ${KINDS[was]}, and is now ${KINDS[is]}.`;
  return { path: '', rule: 'kind', verdict, message, remedy: remedyFor('kind', verdict) };
}

function judge(change: Change, role: Role, finder: WitnessFinder | undefined): Finding {
  const verdict = verdictOf(change.effect, role);
  const evidence = verdict === 'breaking' ? finder?.find(change, writersOf(change.effect, role)) : undefined;
  const isUnproven = verdict === 'breaking' && change.doubtful && !evidence;
  const rule: Rule = isUnproven ? 'unproven' : change.rule;
  const message = isUnproven ? `Not proven safe. ${change.message}` : change.message;
  return { path: pathOf(change), rule, verdict, message, remedy: remedyFor(rule, verdict), ...evidence };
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

function tooComplex({ path }: ComparedPosition): Finding {
  const message = 'Not proven safe. It changed, and has too many combinations of branches to compare.';
  return { path, rule: 'unproven', verdict: 'breaking', message, remedy: remedyFor('unproven', 'breaking') };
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
  const values = objects.flatMap(({ object }) => [
    ...object.patterns.values(),
    ...(object.others ? [object.others] : []),
  ]);
  return [...lists.map((list) => list.array.rest), ...values];
}
