// The last stage of decoding: writes what its missing fields read as into a pruned, valid payload.
import { getOwn, isObject, type JsonObject, setOwn } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer } from '../../common/pointer.ts';
import { absenceOf, type Field, holdsContainers, itemOf, type ObjectShape, type SchemaNode } from '../model/node.ts';
import { pickBranch } from '../model/views.ts';
import { complaintAboutRepeats } from './assertions.ts';
import type { Report } from './validate.ts';
import { shareRenamed } from './values.ts';

/** The first stage, which makes the values that are filled in. */
interface Constants {
  readonly report: Report;
  constant(node: SchemaNode, value: unknown, path: string, depth: number): unknown;
}

interface Walk {
  readonly constants: () => Constants;
  /** Otherwise an object is copied once it changes. */
  readonly isInPlace: boolean;
  /** The keys that lead to the value. A pointer is made of them only where one is needed. */
  readonly keys: (string | number)[];
  readonly depth: number;
}

interface Plan {
  readonly absent: readonly { name: string; node: SchemaNode; value: unknown; isReady: boolean }[];
  /** The fields that can have something to fill. Undefined if other keys can too. */
  readonly inner: readonly string[] | undefined;
}

export class Filler {
  readonly #relay: boolean;
  readonly #plans = new Map<ObjectShape, Plan>();

  constructor(relay: boolean) {
    this.#relay = relay;
  }

  fill(node: SchemaNode, value: unknown, constants: () => Constants, depth: number, isInPlace: boolean): unknown {
    return this.#value(node, value, { constants, isInPlace, keys: [], depth });
  }

  #value(node: SchemaNode, value: unknown, walk: Walk): unknown {
    if (typeof value !== 'object' || node.anything || node.rules.values) return value;
    if (Array.isArray(value)) return this.#items(node, value, walk);
    return isObject(value) ? this.#fields((pickBranch(node, value) ?? node).object, value, walk) : value;
  }

  #member(node: SchemaNode, key: string | number, value: unknown, walk: Walk): unknown {
    walk.keys.push(key);
    const filled = this.#value(node, value, walk);
    walk.keys.pop();
    return filled;
  }

  #items(node: SchemaNode, given: unknown[], walk: Walk): unknown[] {
    let items = given;
    for (let at = 0; at < given.length; at++) {
      if (typeof given[at] !== 'object') continue;
      const item = this.#member(itemOf(node, at), at, given[at], walk);
      if (item !== given[at]) (items = items === given ? [...given] : items)[at] = item;
    }
    // Items that differ only in what they leave out now read the same.
    const complaint = node.rules.uniqueItems ? complaintAboutRepeats(items) : undefined;
    if (complaint) walk.constants().report.add(pointerOf(walk), complaint);
    return items;
  }

  #fields(shape: ObjectShape, given: JsonObject, walk: Walk): JsonObject {
    const { absent, inner } = this.#plans.get(shape) ?? remember(this.#plans, shape, () => this.#plan(shape));
    let own = walk.isInPlace ? given : undefined;
    for (const { name, node, value, isReady } of absent) {
      if (Object.hasOwn(given, name)) continue;
      const depth = walk.depth + walk.keys.length + 1;
      own ??= extensibleCopy(given);
      own[name] = isReady ? value : walk.constants().constant(node, value, childPointer(pointerOf(walk), name), depth);
    }
    for (const key of inner ?? Object.keys(own ?? given)) {
      const member = getOwn(own ?? given, key);
      const child = typeof member === 'object' && shape.child(key);
      const filled = child && isDeclared(child) ? this.#member(child, key, member, walk) : member;
      if (filled !== member) setOwn((own ??= { ...given }), key, filled);
    }
    if (!this.#relay) for (const history of shape.renames) shareFilled(history, (own ??= { ...given }));
    return own ?? given;
  }

  #plan({ fields, patterns, others }: ObjectShape): Plan {
    const absent = [...fields.values()].flatMap((field) => {
      const { name, node, required, conditional } = field;
      const absence = absenceOf(field, this.#relay);
      if ((conditional && !required) || !('value' in absence)) return [];
      const isReady = absence.kind === 'zero' && !node.traits.bigint && !(absence.value instanceof Object);
      return { name, node, value: absence.value, isReady };
    });
    const inner = [...fields.values()].filter(({ node }) => mayFill(node)).map(({ name }) => name);
    return { absent, inner: patterns.size > 0 || (others && mayFill(others)) ? undefined : inner };
  }
}

/** A key is added to this several times faster than to a spread, but assigning `__proto__` would not copy it. */
function extensibleCopy(object: JsonObject): JsonObject {
  return Object.hasOwn(object, '__proto__') ? { ...object } : Object.assign({}, object);
}

/** What is only mentioned is never filled. */
function isDeclared({ tagged, parts }: SchemaNode): boolean {
  return tagged !== undefined || parts.length > 0;
}

/** False also for a list of scalars, which would only be walked. */
function mayFill(node: SchemaNode): boolean {
  if (!isDeclared(node) || !holdsContainers(node)) return false;
  return node.types.has('object') || [...node.array.prefix, node.array.rest].some(holdsContainers);
}

function pointerOf({ keys }: Walk): string {
  return keys.reduce<string>(childPointer, '');
}

/** A default under one name of a renamed field holds for its other names, each with a copy of its own. */
export function shareFilled(history: readonly Field[], object: JsonObject): void {
  const before = history.map(({ name }) => object[name]);
  shareRenamed(history, object, false);
  for (const [index, { name }] of history.entries()) {
    if (object[name] !== before[index] && Object.hasOwn(object, name)) object[name] = structuredClone(object[name]);
  }
}
