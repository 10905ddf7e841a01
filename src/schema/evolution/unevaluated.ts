import type { Keywords } from '../keywords.ts';
import type { Condition } from '../model/node.ts';
import type { Goal, Prover } from './guards.ts';
import type { Kind } from './kinds.ts';
import { inBranch, type Side } from './version.ts';

type Unevaluated = Extract<Condition, { part: unknown }>;

/**
 * The conditions that can refuse a value of one kind. `unevaluatedProperties` and `unevaluatedItems` are left out where
 * they say no more than the node's shape does. With `pruned`, the value has no key that the node does not keep.
 */
export function activeConditions(side: Side, kind: Kind, pruned: boolean): Condition[] {
  return side.node.conditions.filter((condition) => {
    switch (condition.kind) {
      case 'not':
      case 'if':
        return true;
      case 'contains':
        return kind === 'array';
      case 'unevaluatedItems': {
        const { array, parts } = side.node;
        return (
          kind === 'array' && !(array.rest === condition.node && (array.prefix.length === 0 || parts.length === 1))
        );
      }
      case 'unevaluatedProperties':
        return kind === 'object' && restrictsKeys(side, condition, pruned);
      default:
        return kind === 'object';
    }
  });
}

export function unevaluatedHolds(prover: Prover, { a, b, kind, known }: Goal, condition: Unevaluated): boolean {
  const theirs = alwaysEvaluated(b, condition.part);
  return activeConditions(a, kind, false).some((premise) => {
    if (premise.kind !== condition.kind) return false;
    if (!prover.dropsKeys && prover.walk.sameness.schemas(a, premise.part, b, condition.part)) return true;
    const mine = kind === 'object' ? everEvaluated(a, premise.part) : undefined;
    if (!mine?.every((name) => theirs.has(name) || !prover.keeps(known, name))) return false;
    return prover.holds(inBranch(a, premise.node), inBranch(b, condition.node));
  });
}

function restrictsKeys(side: Side, { part, node }: Unevaluated, pruned: boolean): boolean {
  const { kind, fields, patterns, others } = side.node.object;
  const onlyCloses = part.unevaluatedProperties === false;
  if (onlyCloses && !side.closed && kind !== 'map') return false;
  const names = alwaysEvaluated(side, part);
  const namesEveryField = patterns.size === 0 && [...fields.keys()].every((name) => names.has(name));
  return !(namesEveryField && (onlyCloses ? pruned && kind === 'record' : others === node));
}

/** The names that always count as evaluated for `holder`. */
function alwaysEvaluated({ version }: Side, holder: Keywords): Set<string> {
  return new Set(version.model.nodeOf(holder).parts.flatMap(namesIn));
}

/** The names that may count as evaluated for `holder`; undefined when other keys may too. */
function everEvaluated({ version }: Side, holder: Keywords): string[] | undefined {
  const { parts, mentions, tagged } = version.model.nodeOf(holder);
  const everything = [...parts, ...mentions];
  const takesOthers = (part: Keywords): boolean =>
    Boolean(part.patternProperties ?? (part.additionalProperties || (part !== holder && part.unevaluatedProperties)));
  return tagged || everything.some(takesOthers) ? undefined : everything.flatMap(namesIn);
}

function namesIn({ properties = {} }: Keywords): string[] {
  return Object.keys(properties);
}
