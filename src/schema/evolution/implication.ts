// Proves that every value which passes one node's validation passes another's. "No" means only that no proof was found.
//
// A goal that comes up again while it is being proved is taken as true: it then concerns a smaller value, so this is
// induction on the payload. If the goal fails after all, whatever was concluded under that assumption is forgotten.
//
// `known`, where given, has the nodes that the old version prunes the position by. A key that they all drop is left out
// of the proof, since old callers do not send it and the old version does not see it.
import type { Keywords } from '../keywords.ts';
import { type Condition, itemOf, type SchemaNode, type Union } from '../model/node.ts';
import { childrenOf } from '../model/views.ts';
import type { Walk } from './change.ts';
import {
  finiteValues,
  gapsBetween,
  hasKind,
  isScalar,
  type Kind,
  kindsOf,
  liesBelow,
  requiredNames,
  tagValuesOf,
} from './gaps.ts';
import { type Nodes, viewsFor } from './pruning.ts';
import { at, inBranch, refuses, type Side } from './version.ts';

/** Values of one kind that are valid for `a` are to meet a union or a condition of `b`. */
interface Goal {
  readonly a: Side;
  readonly b: Side;
  readonly kind: Kind;
  readonly known: Nodes | undefined;
}

/** Levels of required fields that are searched for one that tells two objects apart. */
const DISTINCTION_DEPTH = 3;

type Unevaluated = Extract<Condition, { part: unknown }>;

/** A schema that evaluates keys only when the value matches something, fails to, or has a key. */
interface Option {
  readonly side: Side;
  readonly matches?: Side;
  readonly fails?: Side;
  readonly has?: string;
}

const NAMED = 'named ';

export class Implication {
  readonly walk: Walk;
  /** The second node sees each value without its unknown keys, so rules that would miss them cannot be proved. */
  readonly dropsKeys: boolean;
  readonly #answers = new Map<string, boolean>();
  readonly #assumed: string[] = [];

  constructor(walk: Walk, { dropsKeys = false } = {}) {
    this.walk = walk;
    this.dropsKeys = dropsKeys;
  }

  holds(a: Side, b: Side, known?: Nodes): boolean {
    if (b.node.anything) return true;
    if (a.node.nullable && !b.node.nullable) return false;
    return kindsOf(a.node).every((kind) => this.holdsFor(a, b, kind, known));
  }

  holdsFor(a: Side, b: Side, kind: Kind, known?: Nodes): boolean {
    if (b.node.anything || !hasKind(a.node, kind)) return true;
    const relevant = isScalar(kind) ? undefined : known;
    const sides = [a, b].map(({ version, node, closed }) => `${version.id}.${node.id}.${closed}`);
    const goal = `${sides.join()} ${kind} ${relevant?.map((node) => node.id).join() ?? 'any'}`;
    const answer = this.#answers.get(goal);
    if (answer !== undefined) return answer;

    const start = this.#assumed.push(goal) - 1;
    this.#answers.set(goal, true);
    if (this.walk.budget.nested(() => this.#prove(a, b, kind, relevant))) return true;
    for (const conclusion of this.#assumed.splice(start)) this.#answers.delete(conclusion);
    this.#answers.set(goal, false);
    return false;
  }

  /** Whether `a` implies the unions and conditions of `b`. With `pruned`, `b` has pruned the value by itself. */
  guardsHold(goal: Goal, { pruned }: { pruned: boolean }): boolean {
    return (
      goal.b.node.unions.every((union) => unionHolds(this, goal, union)) &&
      activeConditions(goal.b, goal.kind, pruned).every((condition) => conditionHolds(this, goal, condition))
    );
  }

  keysFit(a: Side, b: Side): boolean {
    const { keys } = b.node.object;
    if (!keys) return true;
    const mine = a.node.object.keys ?? a.version.model.nodeOf(true);
    return this.holdsFor(inBranch(a, mine), inBranch(b, keys), 'string');
  }

  /** False only if the old version drops this key. */
  keeps(known: Nodes | undefined, key: string): boolean {
    return this.knownBelow(known, key)?.length !== 0;
  }

  knownBelow(known: Nodes | undefined, key: string | number): Nodes | undefined {
    const views = known && viewsFor(known, typeof key === 'string' ? {} : [], this.walk.budget);
    return views?.length ? childrenOf(views, key) : undefined;
  }

  #prove(a: Side, b: Side, kind: Kind, known: Nodes | undefined): boolean {
    const staysWhole = isScalar(kind) || !this.dropsKeys;
    if (staysWhole && this.walk.sameness.sides(a, b)) return true;
    const finite = finiteValues(a, kind);
    if (finite) return finite.every((value) => b.version.admits(b.node, value));
    if (kind === 'object' && staysWhole && requiredNames(a.node).some((name) => !this.keeps(known, name))) return true;

    const holds = (part: Side): boolean => this.holdsFor(part, b, kind, known);
    const { tagged, unions } = a.node;
    if (tagged) return tagged.branches.every((branch) => holds(at(a, branch.node)));
    if (hasKind(b.node, kind) && this.#fits(a, b, kind, known)) return true;
    if (unions.some(({ branches }) => branches.every((branch) => holds(inBranch(a, branch))))) return true;
    if (unions.length === 0 || a.node.parts.length === 0) return false;
    return a.node.alternatives.every((alternative) => holds(at(a, alternative)));
  }

  #fits(a: Side, b: Side, kind: Kind, known: Nodes | undefined): boolean {
    const { tagged } = b.node;
    if (tagged) {
      const picked = tagValuesOf(a, tagged.tag)?.map((value) => tagged.pick(value));
      return picked?.every((branch) => branch && this.holdsFor(a, at(b, branch), kind, known)) ?? false;
    }
    if (gapsBetween(a, b, kind).some((gap) => gap.rule !== 'big-integers')) return false;
    if (this.dropsKeys && !isScalar(kind) && missesKeys(b.node, kind)) return false;
    if (kind === 'array' && !this.#itemsFit(a, b, known)) return false;
    if (kind === 'object' && !(this.#fieldsFit(a, b, known) && this.#othersFit(a, b, known))) return false;
    return this.guardsHold({ a, b, kind, known }, { pruned: false });
  }

  #itemsFit(a: Side, b: Side, known: Nodes | undefined): boolean {
    const views = known ? viewsFor(known, [], this.walk.budget) : [];
    const named = Math.max(...[a.node, b.node, ...views].map((node) => node.array.prefix.length));
    for (let index = 0; index <= named && index < a.node.rules.maxItems; index++) {
      if (!this.holds(at(a, itemOf(a.node, index)), at(b, itemOf(b.node, index)), this.knownBelow(known, index)))
        return false;
    }
    return true;
  }

  #fieldsFit(a: Side, b: Side, known: Nodes | undefined): boolean {
    const [mine, theirs] = [a.node.object, b.node.object];
    const views = known ? viewsFor(known, {}, this.walk.budget) : [];
    const names = new Set(
      [mine, theirs, ...views.map((view) => view.object)].flatMap((shape) => [...shape.fields.keys()]),
    );
    this.walk.budget.spend(names.size);
    if (!requiredNames(b.node).every((name) => mine.fields.get(name)?.required)) return false;
    return [...names].every((name) => {
      const below = views.length > 0 ? childrenOf(views, name) : undefined;
      if (below?.length === 0 || refuses(a, name)) return true;
      return !refuses(b, name) && this.#memberFits(a, mine.child(name), b, theirs.child(name), below);
    });
  }

  #othersFit(a: Side, b: Side, known: Nodes | undefined): boolean {
    if (!this.keysFit(a, b)) return false;
    const views = known ? viewsFor(known, {}, this.walk.budget) : [];
    const keepsOthers = ({ object }: SchemaNode): boolean => object.others !== undefined || object.patterns.size > 0;
    if (views.length > 0 && !views.some(keepsOthers)) return true;

    const [mine, theirs] = [a.node.object, b.node.object];
    const hasNoOthers = refusesOthers(a) && mine.patterns.size === 0;
    if (!hasNoOthers && [...theirs.patterns.keys()].some((pattern) => !mine.patterns.has(pattern))) return false;
    const patternsFit = [...mine.patterns].every(([pattern, node]) => {
      const counterpart = theirs.patterns.get(pattern);
      return (counterpart || !refusesOthers(b)) && this.#memberFits(a, node, b, counterpart ?? theirs.others);
    });
    if (!patternsFit || refusesOthers(a)) return patternsFit;
    if (refusesOthers(b)) return false;
    const hasPatterns = views.some((view) => view.object.patterns.size > 0);
    const below = hasPatterns ? [] : views.flatMap((view) => view.object.others ?? []);
    return this.#memberFits(a, mine.others, b, theirs.others, below.length > 0 ? below : undefined);
  }

  /** Validation lets through anything under a key that it has no node for. */
  #memberFits(a: Side, mine: SchemaNode | undefined, b: Side, theirs: SchemaNode | undefined, known?: Nodes): boolean {
    return !theirs || this.holds(at(a, mine ?? a.version.model.nodeOf(true)), at(b, theirs), known);
  }
}

function refusesOthers({ node, closed }: Side): boolean {
  return (closed || node.object.kind === 'map') && node.parts.some((part) => part.additionalProperties === false);
}

/** Whether a node has a rule of its own that a value can break by losing a key, here or further down. */
function missesKeys(node: SchemaNode, kind: Kind): boolean {
  const { values, uniqueItems, minProperties } = node.rules;
  if (values) return true;
  if (kind === 'object') return minProperties > requiredNames(node).length;
  return uniqueItems && [...node.array.prefix, node.array.rest].some((item) => !kindsOf(item).every(isScalar));
}

function unionHolds(prover: Implication, { a, b, kind, known }: Goal, { branches, exclusive }: Union): boolean {
  const targets = branches.filter((branch) => hasKind(branch, kind)).map((branch) => inBranch(b, branch));
  const holds = (from: Side, to: Side): boolean => prover.holdsFor(from, to, kind, known);
  const staysWhole = isScalar(kind) || !prover.dropsKeys;
  const apart = (one: Side, other: Side): boolean => areDisjoint(prover, { a: one, b: other, kind, known });

  /** The values of `source` match none of `rivals`, so they cannot match a target that implies one of those. */
  const fitsTarget = (source: Side, rivals: readonly Side[]): boolean => {
    const target = targets.find((candidate) => holds(source, candidate));
    if (!target || !exclusive) return target !== undefined;
    const isRuledOut = (other: Side): boolean =>
      apart(target, other) || (staysWhole && (apart(source, other) || rivals.some((rival) => holds(other, rival))));
    return targets.every((other) => other === target || isRuledOut(other));
  };
  const covers = (union: Union): boolean => {
    const sources = union.branches.filter((branch) => hasKind(branch, kind)).map((branch) => inBranch(a, branch));
    return sources.every((source) =>
      fitsTarget(source, union.exclusive ? sources.filter((other) => other !== source) : []),
    );
  };
  return a.node.unions.some(covers) || fitsTarget(a, []);
}

function conditionHolds(prover: Implication, goal: Goal, condition: Condition): boolean {
  const { a, b, kind, known } = goal;
  const mine = (node: SchemaNode): Side => inBranch(a, node);
  const theirs = (node: SchemaNode): Side => inBranch(b, node);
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
function areDisjoint(prover: Implication, goal: Goal, depth = 0): boolean {
  const { a, b, kind } = goal;
  if (!hasKind(a.node, kind) || !hasKind(b.node, kind)) return true;
  return prover.walk.budget.nested(
    () => excludes(prover, goal, depth) || excludes(prover, { ...goal, a: b, b: a }, depth),
  );
}

/** Looks in `a` for a reason why its values cannot be valid for `b`. */
function excludes(prover: Implication, goal: Goal, depth: number): boolean {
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

/**
 * The conditions that can refuse a value of one kind. `unevaluatedProperties` and `unevaluatedItems` are left out where
 * they say no more than the node's shape does. With `pruned`, the value has no key that the node does not keep.
 */
function activeConditions(side: Side, kind: Kind, pruned: boolean): Condition[] {
  return side.node.conditions.filter((condition) => {
    switch (condition.kind) {
      case 'not':
      case 'if':
        return true;
      case 'contains':
        return kind === 'array';
      case 'unevaluatedItems': {
        const { array, parts } = side.node;
        const isItems = array.rest === condition.node && (array.prefix.length === 0 || parts.length === 1);
        return kind === 'array' && !isItems;
      }
      case 'unevaluatedProperties':
        return kind === 'object' && restrictsKeys(side, condition, pruned);
      default:
        return kind === 'object';
    }
  });
}

function unevaluatedHolds(prover: Implication, { a, b, kind, known }: Goal, condition: Unevaluated): boolean {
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
