// A witness is found by trial. Values are made for the position of a change, wrapped in the least that the positions
// above it require, and put through both real decoders. Only a payload on which they disagree, at that position, counts.
import { canonical, getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer, valueAt } from '../../common/pointer.ts';
import { DecodeError, type Violation } from '../contract.ts';
import { writeWithDigits } from '../digits.ts';
import { followPointer } from '../model/views.ts';
import type { Change, ComparedPosition } from './change.ts';
import type { Finding } from './finding.ts';
import { requiredNames } from './gaps.ts';
import { shownValue } from './objects.ts';
import { Sampler } from './samples.ts';
import { Budget, OutOfBudget, type Version } from './version.ts';

type Evidence = Required<Pick<Finding, 'witness' | 'outcomes'>>;

type Which = Version['id'];
type Decoded = { readonly value: unknown } | { readonly violations: readonly Violation[] };

/** Steps for all the witnesses of one comparison, and the price of putting one payload through the decoders. */
const STEPS = 60_000;
const TRIAL_COST = 5;
const MOST_TRIALS = 1500;

export class WitnessFinder {
  readonly #budget = new Budget(STEPS);
  readonly #versions: Readonly<Record<Which, Version>>;
  readonly #samplers: Readonly<Record<Which, Sampler>>;
  readonly #objects: Record<Which, Map<ComparedPosition, JsonObject>> = { before: new Map(), after: new Map() };
  readonly #decoded = { before: new Map<string, Decoded>(), after: new Map<string, Decoded>() };

  constructor(before: Version, after: Version) {
    this.#versions = { before, after };
    this.#samplers = { before: new Sampler(before, this.#budget), after: new Sampler(after, this.#budget) };
  }

  /** `writers` are the versions whose payloads the other one must be able to read. */
  find(change: Change, writers: readonly Which[]): Evidence | undefined {
    try {
      for (const writer of writers) {
        let trials = change.doubtful ? MOST_TRIALS : MOST_TRIALS / 25;
        for (const value of this.#valuesFor(change, writer)) {
          this.#budget.spend(TRIAL_COST);
          const evidence = this.#try(change, writer, value);
          if (evidence) return evidence;
          if (--trials === 0) break;
        }
      }
    } catch (error) {
      if (!(error instanceof OutOfBudget)) throw error;
    }
    return undefined;
  }

  *#valuesFor({ place, key, examples = [], size }: Change, writer: Which): Generator {
    const sampler = this.#samplers[writer];
    const { node } = place[writer];
    if (key === undefined) {
      yield* examples;
      for (const value of sampler.variants(node, size)) {
        yield isObject(value) ? { ...value, ...Object.fromEntries(place.tags ?? []) } : value;
      }
      return;
    }
    const { [key]: _, ...without } = this.#objectAt(place, writer);
    yield without;
    const child = node.object.child(key);
    for (const value of child ? sampler.variants(child) : ['a']) yield { ...without, [key]: value };
    if (child) yield { [key]: sampler.simplest(child) };
  }

  /** An object for the writer which, so that other changes do not get in the way, suits the reader as far as it can. */
  #objectAt(place: ComparedPosition, writer: Which): JsonObject {
    return remember(this.#objects[writer], place, () => this.#makeObjectAt(place, writer));
  }

  #makeObjectAt(place: ComparedPosition, writer: Which): JsonObject {
    const reader = otherThan(writer);
    const [mine, theirs] = [place[writer].node, place[reader].node];
    const simplest = this.#samplers[writer].simplest(mine);
    const object = isObject(simplest) ? simplest : this.#samplers[writer].objectFor(mine);
    const agreed = [...Object.keys(object), ...requiredNames(theirs)].flatMap((key) => {
      const value = this.#suitingBoth(place, writer, key);
      return value === undefined ? [] : [[key, value] as const];
    });
    return { ...object, ...Object.fromEntries([...agreed, ...(place.tags ?? [])]) };
  }

  #suitingBoth(place: ComparedPosition, writer: Which, key: string): unknown {
    const sides = [writer, otherThan(writer)].flatMap((which) => {
      const node = place[which].node.object.child(key);
      return node ? [{ which, node }] : [];
    });
    const values = sides.map(({ which, node }) => this.#samplers[which].simplest(node));
    const merged = values.every(isObject) ? [Object.assign({}, ...values.toReversed()) as JsonObject] : [];
    return [...values, ...merged].find(
      (value) => value !== undefined && sides.every(({ which, node }) => this.#versions[which].admits(node, value)),
    );
  }

  #try(change: Change, writer: Which, value: unknown): Evidence | undefined {
    let payload = value;
    let pointer = change.key === undefined ? '' : childPointer('', change.key);
    for (let { holder } = change.place; holder; holder = holder.place.holder) {
      payload = this.#holding(holder.place, writer, holder.key, payload);
      pointer = childPointer('', holder.key) + pointer;
    }
    const written = this.#decode(writer, payload);
    if (!('value' in written)) return undefined;
    const read = this.#decode(otherThan(writer), payload);
    const [before, after] = writer === 'before' ? [written, read] : [read, written];
    const outcomes = this.#disagreement(before, after, pointer, change);
    return outcomes && { witness: this.#versions.before.shown(this.#versions.after.shown(payload)), outcomes };
  }

  #decode(which: Which, payload: unknown): Decoded {
    const text = writeWithDigits(payload);
    return remember(this.#decoded[which], text, () => decode(this.#versions[which], text));
  }

  #holding(place: ComparedPosition, writer: Which, key: string | number, member: unknown): unknown {
    if (typeof key === 'string') return { ...this.#objectAt(place, writer), [key]: member };
    const { node } = place[writer];
    return this.#samplers[writer].listFor(node, Math.max(node.rules.minItems, key + 1)).with(key, member);
  }

  #disagreement(before: Decoded, after: Decoded, pointer: string, change: Change): Evidence['outcomes'] | undefined {
    if ('value' in before && 'value' in after) {
      const [was, is] = [valueAt(before.value, pointer), valueAt(after.value, pointer)];
      const where = firstDifference(was, is, pointer);
      if (where === undefined) return undefined;
      return { before: this.#reading(before.value, where), after: this.#reading(after.value, where) };
    }
    const refusal = [before, after].flatMap((decoded) => ('violations' in decoded ? decoded.violations : []));
    const isAbove = (path: string): boolean => `${pointer}/`.startsWith(`${path}/`);
    const isBelow = (path: string): boolean => path.startsWith(`${pointer}/`);
    const violation =
      refusal.find(({ path }) => path === pointer) ??
      refusal.find(({ path }) => isAbove(path) || isBelow(path) || change.rule === 'field-renamed');
    if (!violation) return undefined;
    const refused = `refused: ${violation.path || 'the payload'} ${violation.message}`;
    return 'value' in before ? { before: 'accepted', after: refused } : { before: refused, after: 'accepted' };
  }

  #reading(decoded: unknown, pointer: string): string {
    const value = valueAt(decoded, pointer);
    if (value === undefined) return `${pointer} is missing`;
    const isSecret = ({ model: { root } }: Version): boolean => {
      const nodes = followPointer(root, pointer, decoded).flatMap((step) => step.children);
      return [root, ...nodes].some((node) => node.traits.secret);
    };
    return `${pointer || 'the payload'} reads as ${shownValue(value, Object.values(this.#versions).some(isSecret))}`;
  }
}

function otherThan(which: Which): Which {
  return which === 'before' ? 'after' : 'before';
}

function decode(version: Version, text: string): Decoded {
  try {
    return { value: version.decode(text) };
  } catch (error) {
    if (error instanceof DecodeError) return { violations: error.violations };
    throw error;
  }
}

/** The pointer of the first thing that the new version reads differently. A field that only it has is no difference. */
function firstDifference(before: unknown, after: unknown, pointer: string): string | undefined {
  const areContainers = [before, after].every((value) => typeof value === 'object' && value !== null);
  if (!areContainers) return canonical(before) === canonical(after) ? undefined : pointer;
  for (const [key, member] of Object.entries(before as JsonObject)) {
    const found = firstDifference(member, getOwn(after as JsonObject, key), childPointer(pointer, key));
    if (found !== undefined) return found;
  }
  return undefined;
}
