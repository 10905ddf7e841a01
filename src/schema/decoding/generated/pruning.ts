/*
 * Quick pruning under untagged unions, where several schemas describe a value at once and a key stays if any has it.
 * What the general path works out for each value is here worked out once for each set of schemas. It deals with plain
 * JSON that loses keys at most. Any other member is pruned by the general path.
 */
import { getOwn, type JsonObject, setOwn } from '../../../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../../../common/limits.ts';
import { remember } from '../../../common/memo.ts';
import { childPointer } from '../../../common/pointer.ts';
import type { SchemaNode } from '../../model/node.ts';
import { childrenOf, viewsOf } from '../../model/views.ts';
import { branchesOf, fittingViews, unionRuleOf } from '../fitting.ts';
import { agreedDefault, type GeneralPath, isForeignTo, mustBeGiven } from '../general-path.ts';
import { type DecodeState, plainValue, type Settings } from '../values.ts';
import { note, prefixPaths, unknownNoter } from './noting.ts';
import { GIVE_UP, type Pass, tellingFields } from './source.ts';

type Nodes = readonly SchemaNode[];

/** One of the questions about a value whose answers settle its views. */
type Question = (value: object, run: DecodeState) => unknown;

interface Answers {
  readonly next: Map<unknown, Answers>;
  /** Null where the general path prunes. */
  members?: Members | null;
}

/** A schema can have exponentially many sets, and payloads choose which are made. */
const MAX_SETS = 5000;
const MAX_NODES_ASKED = 500;

/** The prunings of one decoder. Given matchers, they follow only the branches of an `x-union` that a value fits. */
export class Prunings {
  readonly settings: Settings;
  readonly general: GeneralPath;
  readonly matcherFor: ((node: SchemaNode) => Pass) | undefined;
  readonly #byNodes = new Map<string, Pruning>();
  #sets = 0;

  constructor(settings: Settings, general: GeneralPath, matcherFor?: (node: SchemaNode) => Pass) {
    this.settings = settings;
    this.general = general;
    this.matcherFor = matcherFor;
  }

  of(nodes: Nodes): Pruning {
    return remember(this.#byNodes, nodes.map(({ id }) => id).join(), () => new Pruning(nodes, this));
  }

  /** Counts one more set of views, and gives up past the limit. */
  reserve(): void {
    if (this.#sets++ >= MAX_SETS) throw GIVE_UP;
  }
}

/** How the values that some nodes describe together are pruned. */
class Pruning {
  readonly takesNull: boolean;
  readonly #takesString: boolean;
  readonly #takesBoolean: boolean;
  readonly #takesInteger: boolean;
  readonly #takesFraction: boolean;
  readonly #nodes: Nodes;
  readonly #all: Prunings;
  readonly #objects: Answers = { next: new Map() };
  readonly #lists: Answers = { next: new Map() };
  #questions?: readonly Question[];

  constructor(nodes: Nodes, all: Prunings) {
    const isWide = viewsOf(nodes, 0).some(({ traits }) => traits.bigint);
    this.takesNull = nodes.some(({ nullable }) => nullable);
    this.#takesString = nodes.some(({ types }) => types.has('string'));
    this.#takesBoolean = nodes.some(({ types }) => types.has('boolean'));
    this.#takesInteger = !isWide && nodes.some(({ types }) => types.has('integer'));
    this.#takesFraction = !isWide && nodes.some(({ types }) => types.has('number'));
    this.#nodes = nodes;
    this.#all = all;
  }

  /** Whether a value is a scalar that stays as it is. */
  keeps(value: unknown): boolean {
    if (typeof value === 'string') return this.#takesString;
    if (typeof value === 'boolean') return this.#takesBoolean;
    if (typeof value !== 'number') return value === null && this.takesNull;
    return this.#takesFraction
      ? Math.abs(value) <= Number.MAX_SAFE_INTEGER
      : this.#takesInteger && Number.isSafeInteger(value);
  }

  /** What loses nothing is shared with the payload. */
  prune(given: unknown, depth: number, run: DecodeState): unknown {
    const value = run.direction === 'serialize' ? plainValue(given, this.#nodes) : given;
    if (this.keeps(value)) return value;
    const isList = Array.isArray(value);
    if (isList || (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype)) {
      if (depth >= MAX_PAYLOAD_DEPTH) throw GIVE_UP;
      const members = this.#membersOf(value, isList ? this.#lists : this.#objects, run);
      if (members && isList) return members.pruneList(value, depth + 1, run);
      if (members) return members.pruneObject(value as JsonObject, depth + 1, run);
      // The general path's pruning knows nothing of which branches fit.
      if (this.#all.matcherFor) throw GIVE_UP;
    }
    const pruned = this.#all.general.pruneQuietly(this.#nodes, given, run, depth);
    if (pruned === undefined) throw GIVE_UP;
    return pruned;
  }

  #membersOf(value: object, start: Answers, run: DecodeState): Members | null {
    let answers = start;
    this.#questions ??= this.#findQuestions();
    for (const ask of this.#questions) {
      const answer = ask(value, run);
      // Of a union's many branches few fit, so only those are steps.
      if (answer === false) continue;
      answers = answers.next.get(ask) ?? this.#addAnswer(answers, ask);
      if (answer !== true) answers = answers.next.get(answer) ?? this.#addAnswer(answers, answer);
    }
    if (answers.members === undefined) answers.members = this.#findMembers(value, run);
    return answers.members;
  }

  #addAnswer({ next }: Answers, answer: unknown): Answers {
    this.#all.reserve();
    return remember(next, answer, () => ({ next: new Map() }));
  }

  #findQuestions(): Question[] {
    const { matcherFor } = this.#all;
    const questions: Question[] = [];
    const reached = new Set(this.#nodes);
    for (const node of reached) {
      if (reached.size > MAX_NODES_ASKED) throw GIVE_UP;
      const { tagged } = node;
      if (tagged)
        questions.push((value) => !Array.isArray(value) && tagged.pick(getOwn(value as JsonObject, tagged.tag)));
      const tried = matcherFor && !tagged && unionRuleOf(node) ? branchesOf(node) : [];
      for (const inner of tagged?.branches.map((branch) => branch.node) ?? node.alternatives) reached.add(inner);
      const telling = tellingFields(tried);
      for (const [at, branch] of tried.entries()) {
        const [fits, name] = [matcherFor!(branch), telling[at]];
        questions.push((value, run) => (name === undefined || name in value) && fits(value, 0, run));
        reached.add(branch);
      }
    }
    return questions;
  }

  #findMembers(value: object, run: DecodeState): Members | null {
    const { matcherFor } = this.#all;
    this.#all.reserve();
    if (this.#nodes.every((node) => isForeignTo(node, value))) return null;
    const views = matcherFor
      ? fittingViews(this.#nodes, value, (node) => matcherFor(node)(value, 0, run) === true)
      : viewsOf(this.#nodes, value);
    const addsFields = (): boolean =>
      views.some(({ object }) => object.renames.length > 0) ||
      [...views[0]!.object.fields.keys()].some((name) => agreedDefault(views, name));
    return !Array.isArray(value) && addsFields() ? null : new Members(views, this.#all);
  }
}

/** What some views say of one key. */
interface Member {
  /** Undefined if all of them drop or refuse it. */
  readonly pruning: Pruning | undefined;
  readonly isField: boolean;
  readonly isRequired: boolean;
}

/** Prunes the members of the objects, or of the lists, that have the same views. */
class Members {
  readonly #views: Nodes;
  readonly #all: Prunings;
  readonly #names: ReadonlySet<string>;
  readonly #hasPatterns: boolean;
  readonly #isMap: boolean;
  readonly #prefixLength: number;
  readonly #byName = new Map<string, Member>();
  #other: Member | undefined;
  readonly #byIndex: Pruning[] = [];
  readonly #noteUnknown = unknownNoter();

  constructor(views: Nodes, all: Prunings) {
    this.#views = views;
    this.#all = all;
    this.#names = new Set(views.flatMap(({ object }) => [...object.fields.keys()]));
    this.#hasPatterns = views.some(({ object }) => object.patterns.size > 0);
    this.#isMap = views.every(({ object }) => object.kind === 'map');
    this.#prefixLength = Math.max(...views.map(({ array }) => array.prefix.length));
  }

  pruneList(items: readonly unknown[], depth: number, run: DecodeState): unknown {
    let copy: unknown[] | undefined;
    for (let index = 0; index < items.length; index++) {
      const at = Math.min(index, this.#prefixLength);
      const pruning = (this.#byIndex[at] ??= this.#all.of(childrenOf(this.#views, at)));
      const given = items[index];
      if (pruning.keeps(given)) continue;
      const before = run.mismatches.length;
      const item = pruning.prune(given, depth, run);
      if (run.mismatches.length !== before)
        prefixPaths(run, before, `/${index}`, index < this.#prefixLength ? `/${index}` : '/*');
      if (item !== given) (copy ??= [...items])[index] = item;
    }
    return copy ?? items;
  }

  pruneObject(object: JsonObject, depth: number, run: DecodeState): JsonObject {
    let copy: JsonObject | undefined;
    for (const key in object) {
      const member = this.#byName.get(key) ?? this.#memberOf(key);
      const given = object[key];
      const value = member.pruning?.keeps(given) ? given : this.#pruneMember(member, key, given, depth, run);
      if (value !== given || value === undefined) copy ??= keysBefore(object, key);
      if (copy && value !== undefined) setOwn(copy, key, value);
    }
    return copy ?? object;
  }

  /** Gives undefined for a member that is left out. */
  #pruneMember(member: Member, key: string, given: unknown, depth: number, run: DecodeState): unknown {
    const { isTolerant, reportsNulls, keepsUnknown } = this.#all.settings;
    const { pruning, isField, isRequired } = member;
    if (given === undefined) return undefined;
    if (!pruning) {
      if (keepsUnknown || this.#isMap) throw GIVE_UP;
      return this.#noteUnknown(run, key, given);
    }
    if (given === null && isField) {
      if (isTolerant && isRequired) throw GIVE_UP;
      if (isTolerant || reportsNulls) note(run, isTolerant ? 'converted' : 'unknown', childPointer('', key), null);
      return undefined;
    }
    const before = run.mismatches.length;
    const value = pruning.prune(given, depth, run);
    if (value === null && given !== null) throw GIVE_UP;
    if (run.mismatches.length !== before) {
      const step = childPointer('', key);
      prefixPaths(run, before, step, isField ? step : '/*');
    }
    return value;
  }

  #memberOf(key: string): Member {
    if (this.#names.has(key)) return remember(this.#byName, key, () => this.#findMember(key, true));
    return this.#hasPatterns ? this.#findMember(key, false) : (this.#other ??= this.#findMember(key, false));
  }

  #findMember(key: string, isField: boolean): Member {
    const children = childrenOf(this.#views, key);
    const isRequired = this.#views.some(({ object }) => mustBeGiven(object.fields.get(key)));
    return { pruning: children.length > 0 ? this.#all.of(children) : undefined, isField, isRequired };
  }
}

function keysBefore(object: JsonObject, last: string): JsonObject {
  const copy: JsonObject = {};
  for (const key in object) {
    if (key === last) break;
    setOwn(copy, key, object[key]);
  }
  return copy;
}
