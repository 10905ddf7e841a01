import type { Keywords } from '../keywords.ts';
import type { Condition, SchemaNode } from '../model/node.ts';
import type { Goal, Prover } from './guards.ts';
import type { Kind } from './kinds.ts';
import { at, inBranch, type Side } from './version.ts';

type Unevaluated = Extract<Condition, { part: unknown }>;

/** A schema that evaluates keys only when the value matches something, fails to, or has a key. */
interface Option {
  readonly side: Side;
  readonly matches?: Side;
  readonly fails?: Side;
  readonly has?: string;
}

const NAMED = 'named ';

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
  return activeConditions(a, kind, false).some((premise) => {
    if (premise.kind !== condition.kind) return false;
    if (!prover.dropsKeys && prover.walk.sameness.schemas(a, premise.part, b, condition.part)) return true;
    if (kind !== 'object' || !prover.holds(inBranch(a, premise.node), inBranch(b, condition.node))) return false;

    const holders = [premise.part, condition.part];
    const implies = (one: Side, other: Side): boolean => !prover.dropsKeys && prover.holdsFor(one, other, kind, known);
    /** Whether `theirs` evaluates every key that `mine` does, given those in `settled`. */
    const covers = (mine: SchemaNode, theirs: SchemaNode, settled: readonly string[]): boolean => {
      const keys = [...settled, ...theirs.parts.flatMap((part) => keysEvaluatedBy(part, holders))];
      const isCovered = (part: Keywords): boolean =>
        keysEvaluatedBy(part, holders).every(
          (key) => keys.includes(key) || (key.startsWith(NAMED) && !prover.keeps(known, key.slice(NAMED.length))),
        );
      if (!mine.parts.every(isCovered)) return false;
      if (!mine.tagged && mine.mentions.every(isCovered)) return true;
      const counterparts = optionsOf(inBranch(b, theirs));
      return optionsOf(inBranch(a, mine)).every((option) =>
        counterparts.some(
          (other) => appliesWhenever(option, other, implies) && covers(option.side.node, other.side.node, keys),
        ),
      );
    };
    return covers(a.version.model.nodeOf(premise.part), b.version.model.nodeOf(condition.part), []);
  });
}

function restrictsKeys(side: Side, { part, node }: Unevaluated, pruned: boolean): boolean {
  const { kind, fields, patterns, others } = side.node.object;
  const onlyCloses = part.unevaluatedProperties === false;
  if (onlyCloses && !side.closed && kind !== 'map') return false;
  const names = new Set(
    side.version.model.nodeOf(part).parts.flatMap(({ properties = {} }) => Object.keys(properties)),
  );
  const namesEveryField = patterns.size === 0 && [...fields.keys()].every((name) => names.has(name));
  return !(namesEveryField && (onlyCloses ? pruned && kind === 'record' : others === node));
}

/** A label for each set of keys that one schema object evaluates. The `holders` are those whose rest is in question. */
function keysEvaluatedBy(part: Keywords, holders: readonly Keywords[]): string[] {
  const rest = part.additionalProperties ?? (holders.includes(part) ? undefined : part.unevaluatedProperties);
  return [
    ...Object.keys(part.properties ?? {}).map((name) => NAMED + name),
    ...Object.keys(part.patternProperties ?? {}).map((pattern) => `matching ${pattern}`),
    ...(rest === undefined ? [] : ['all']),
  ];
}

function optionsOf(side: Side): Option[] {
  const { tagged, unions, conditions } = side.node;
  const branches = [...(tagged?.branches.map(({ node }) => node) ?? []), ...unions.flatMap((union) => union.branches)];
  const matched = (node: SchemaNode, test = node): Option => ({ side: at(side, node), matches: at(side, test) });
  return [
    ...branches.map((branch) => matched(branch)),
    ...conditions.flatMap((condition): Option[] => {
      if (condition.kind === 'dependentSchemas') return [{ side: at(side, condition.node), has: condition.name }];
      if (condition.kind !== 'if') return [];
      const { test, met, unmet } = condition;
      return [matched(test), matched(met, test), { side: at(side, unmet), fails: at(side, test) }];
    }),
  ];
}

function appliesWhenever(option: Option, other: Option, implies: (one: Side, other: Side) => boolean): boolean {
  if (option.matches) return other.matches !== undefined && implies(option.matches, other.matches);
  if (option.fails) return other.fails !== undefined && implies(other.fails, option.fails);
  return option.has === other.has;
}
