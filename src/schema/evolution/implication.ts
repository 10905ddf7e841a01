// Proves that every value which passes one node's validation passes another's. "No" means only that no proof was found.
//
// A goal that comes up again while it is being proved is taken as true: it then concerns a smaller value, so this is
// induction on the payload. If the goal fails after all, whatever was concluded under that assumption is forgotten.
//
// `known`, where given, has the nodes that the old version prunes the position by. A key that they all drop is left out
// of the proof, since old callers do not send it and the old version does not see it.

import type { SchemaNode } from '../model/node.ts';
import { childrenOf } from '../model/views.ts';
import type { Walk } from './change.ts';
import { gapsBetween, requiredNames } from './gaps.ts';
import { activeConditions, conditionHolds, type Prover, unionHolds } from './guards.ts';
import { finiteValues, hasKind, isScalar, type Kind, kindsOf } from './kinds.ts';
import { type Nodes, viewsFor } from './pruning.ts';
import { tagValuesOf } from './tagged.ts';
import { at, inBranch, refuses, type Side } from './version.ts';

export class Implication implements Prover {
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

  /** Whether `a` implies the unions and conditions of `b`, which has pruned the value by itself. */
  guardsHold(a: Side, b: Side, kind: Kind, known?: Nodes): boolean {
    return this.#guardsHold(a, b, kind, known, true);
  }

  keysFit(a: Side, b: Side): boolean {
    const { keys } = b.node.object;
    if (!keys) return true;
    const mine = a.node.object.keys ?? a.version.model.nodeOf(true);
    return this.holdsFor(inBranch(a, mine), inBranch(b, keys), 'string');
  }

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
    return this.#guardsHold(a, b, kind, known, false);
  }

  #guardsHold(a: Side, b: Side, kind: Kind, known: Nodes | undefined, pruned: boolean): boolean {
    const goal = { a, b, kind, known };
    return (
      b.node.unions.every((union) => unionHolds(this, goal, union)) &&
      activeConditions(b, kind, pruned).every((condition) => conditionHolds(this, goal, condition))
    );
  }

  #itemsFit(a: Side, b: Side, known: Nodes | undefined): boolean {
    const views = known ? viewsFor(known, [], this.walk.budget) : [];
    const named = Math.max(...[a.node, b.node, ...views].map((node) => node.array.prefix.length));
    for (let index = 0; index <= named && index < a.node.rules.maxItems; index++) {
      const itemOf = (side: Side): Side => at(side, side.node.array.prefix[index] ?? side.node.array.rest);
      if (!this.holds(itemOf(a), itemOf(b), this.knownBelow(known, index))) return false;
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
    if (
      ![...theirs.patterns.keys()].every(
        (pattern) => mine.patterns.has(pattern) || (refusesOthers(a) && mine.patterns.size === 0),
      )
    ) {
      return false;
    }
    const patternsFit = [...mine.patterns].every(([pattern, node]) => {
      const counterpart = theirs.patterns.get(pattern);
      return (
        (counterpart || !refusesOthers(b)) && this.#memberFits(a, node, b, counterpart ?? theirs.others, undefined)
      );
    });
    if (!patternsFit || refusesOthers(a)) return patternsFit;
    const below = views.every((view) => view.object.patterns.size === 0)
      ? views.flatMap((view) => view.object.others ?? [])
      : [];
    return (
      !refusesOthers(b) && this.#memberFits(a, mine.others, b, theirs.others, below.length > 0 ? below : undefined)
    );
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
