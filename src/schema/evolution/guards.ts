import type { Keywords } from '../keywords.ts';
import type { Condition, SchemaNode, Union } from '../model/node.ts';
import type { Walk } from './change.ts';
import { requiredNames } from './gaps.ts';
import { finiteValues, hasKind, isScalar, type Kind, kindsOf, rangeOf } from './kinds.ts';
import type { Nodes } from './pruning.ts';
import { at, inBranch, refuses, type Side } from './version.ts';

/** What the proofs here need of implication.ts, which has the design note. */
export interface Prover {
  readonly walk: Walk;
  readonly dropsKeys: boolean;
  holds(a: Side, b: Side, known?: Nodes): boolean;
  holdsFor(a: Side, b: Side, kind: Kind, known?: Nodes): boolean;
  keeps(known: Nodes | undefined, key: string): boolean;
}

/** Values of one kind that are valid for `a` are to meet a union or a condition of `b`. */
export interface Goal {
  readonly a: Side;
  readonly b: Side;
  readonly kind: Kind;
  readonly known: Nodes | undefined;
}

/** Levels of required fields that are searched for one that tells two objects apart. */
const DISTINCTION_DEPTH = 3;

export function unionHolds(prover: Prover, { a, b, kind, known }: Goal, { branches, exclusive }: Union): boolean {
  const targets = branches.filter((branch) => hasKind(branch, kind)).map((branch) => inBranch(b, branch));
  const holds = (from: Side, to: Side): boolean => prover.holdsFor(from, to, kind, known);
  const staysWhole = isScalar(kind) || !prover.dropsKeys;
  const apart = (one: Side, other: Side): boolean => areDisjoint(prover, { a: one, b: other, kind, known });

  /** The values of `source` match none of `rivals`, so they cannot match a target that implies one of those. */
  const lands = (source: Side, rivals: readonly Side[]): boolean => {
    const target = targets.find((candidate) => holds(source, candidate));
    if (!target || !exclusive) return target !== undefined;
    const isRuledOut = (other: Side): boolean =>
      apart(target, other) || (staysWhole && (apart(source, other) || rivals.some((rival) => holds(other, rival))));
    return targets.every((other) => other === target || isRuledOut(other));
  };
  const covers = (union: Union): boolean => {
    const sources = union.branches.filter((branch) => hasKind(branch, kind)).map((branch) => inBranch(a, branch));
    return sources.every((source) => lands(source, union.exclusive ? sources.filter((other) => other !== source) : []));
  };
  return a.node.unions.some(covers) || lands(a, []);
}

export function conditionHolds(prover: Prover, goal: Goal, condition: Condition): boolean {
  const { a, b, kind, known } = goal;
  const mine = (node: Side['node']): Side => inBranch(a, node);
  const theirs = (node: Side['node']): Side => inBranch(b, node);
  const holds = (from: Side, to: Side): boolean => prover.holdsFor(from, to, kind, known);
  const premises = <Name extends Condition['kind']>(name: Name): (Condition & { kind: Name })[] =>
    a.node.conditions.filter((premise): premise is Condition & { kind: Name } => premise.kind === name);
  const neverHas = (name: string): boolean => refuses(a, name) || !prover.keeps(known, name);
  if (prover.dropsKeys && !isScalar(kind) && condition.kind !== 'dependentRequired' && !('part' in condition)) {
    return false;
  }

  switch (condition.kind) {
    case 'not': {
      const forbidden = theirs(condition.node);
      const isForbiddenAlready = premises('not').some(({ node }) => holds(forbidden, mine(node)));
      return isForbiddenAlready || areDisjoint(prover, { ...goal, b: forbidden });
    }
    case 'if': {
      const [test, met, unmet] = [theirs(condition.test), theirs(condition.met), theirs(condition.unmet)];
      const hasCounterpart = premises('if').some(
        (premise) =>
          holds(mine(premise.test), test) &&
          holds(test, mine(premise.test)) &&
          holds(mine(premise.met), met) &&
          holds(mine(premise.unmet), unmet),
      );
      if (hasCounterpart) return true;
      return (holds(a, met) || areDisjoint(prover, { ...goal, b: test })) && (holds(a, unmet) || holds(a, test));
    }
    case 'dependentRequired': {
      const given = premises('dependentRequired').filter(({ name }) => name === condition.name);
      const present = new Set([condition.name, ...requiredNames(a.node), ...given.flatMap(({ required }) => required)]);
      return neverHas(condition.name) || condition.required.every((name) => present.has(name));
    }
    case 'dependentSchemas': {
      const given = premises('dependentSchemas').filter(({ name }) => name === condition.name);
      const sources = [a, ...given.map(({ node }) => mine(node))];
      return neverHas(condition.name) || sources.some((source) => holds(source, theirs(condition.node)));
    }
    case 'contains': {
      const wanted = theirs(condition.node);
      const fits = ({ node, min, max }: typeof condition): boolean =>
        min >= condition.min &&
        prover.holds(mine(node), wanted) &&
        (condition.max >= a.node.rules.maxItems || (max <= condition.max && prover.holds(wanted, mine(node))));
      return premises('contains').some(fits);
    }
    default:
      return unevaluatedHolds(prover, goal, condition);
  }
}

/** Proves that no value of a kind is valid for both sides. */
function areDisjoint(prover: Prover, goal: Goal, depth = 0): boolean {
  const { a, b, kind } = goal;
  if (!hasKind(a.node, kind) || !hasKind(b.node, kind)) return true;
  return prover.walk.budget.nested(
    () => excludes(prover, goal, depth) || excludes(prover, { ...goal, a: b, b: a }, depth),
  );
}

/** Looks in `a` for a reason why its values cannot be valid for `b`. */
function excludes(prover: Prover, goal: Goal, depth: number): boolean {
  const { a, b, kind, known } = goal;
  const finite = finiteValues(a, kind);
  if (finite) return !finite.some((value) => b.version.admits(b.node, value));
  if (liesBelow(a, b, kind)) return true;
  if (depth >= DISTINCTION_DEPTH) return false;

  const apart = (part: Side): boolean => areDisjoint(prover, { ...goal, a: part }, depth + 1);
  if (a.node.tagged) return a.node.tagged.branches.every((branch) => apart(at(a, branch.node)));
  if (a.node.unions.some(({ branches }) => branches.every((branch) => apart(inBranch(a, branch))))) return true;
  if (kind !== 'object') return false;
  return requiredNames(a.node).some((name) => {
    if (refuses(b, name) || !prover.keeps(known, name)) return true;
    const [mine, theirs] = [a.node.object.child(name)!, b.node.object.child(name)];
    if (!theirs || (mine.nullable && theirs.nullable)) return false;
    const members = { a: at(a, mine), b: at(b, theirs), known: undefined };
    return kindsOf(mine).every((memberKind) => areDisjoint(prover, { ...members, kind: memberKind }, depth + 1));
  });
}

function liesBelow({ node: a }: Side, { node: b }: Side, kind: Kind): boolean {
  if (kind === 'string') return a.rules.maxLength < b.rules.minLength;
  if (kind === 'array') return a.rules.maxItems < b.rules.minItems;
  if (kind !== 'number') return false;
  const [{ high }, { low }] = [rangeOf(a), rangeOf(b)];
  return high.value < low.value || (high.value === low.value && (high.exclusive || low.exclusive));
}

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
