import { canonical, isJson, type JsonObject } from '../../../common/json.ts';
import { remember } from '../../../common/memo.ts';
import { childPointer } from '../../../common/pointer.ts';
import type { Field, ObjectShape, SchemaNode } from '../../model/node.ts';
import { namesSet, shareRenamed } from '../renames.ts';
import type { Run } from '../run.ts';

/** Decodes a value that is `depth` levels inside its payload, or throws. It never changes the value. */
export type Pass = (value: unknown, depth: number, run: Run) => unknown;

/**
 * The surroundings of one generated function, whose parameters are `v`, `d` and `r`. Text from a schema enters the
 * code only through `literal`; everything else is handed in by reference.
 */
export class Source {
  readonly #constants = new Map<unknown, string>();
  readonly #links = new Map<SchemaNode, string>();
  readonly passFor: (node: SchemaNode) => Pass;

  constructor(passFor: (node: SchemaNode) => Pass) {
    this.passFor = passFor;
  }

  /** The name by which the code can reach a value. */
  use(value: unknown): string {
    return remember(this.#constants, value, () => `c${this.#constants.size}`);
  }

  /** A call of another node's pass, which is generated when the call is first made. */
  call(node: SchemaNode, value: string, depth: string): string {
    const link = remember(this.#links, node, () => `pass${this.#links.size}`);
    return `(${link} ??= ${this.use(this.passFor)}(${this.use(node)}))(${value}, ${depth}, r)`;
  }

  compile(body: string): Pass {
    const links = [...this.#links.values()].map((link) => `let ${link};`).join('');
    const code = `'use strict';${links}return function pass(v, d, r) {\n${body}\n};`;
    // oxlint-disable-next-line typescript/no-implied-eval -- generating code is this class's job
    const make = new Function(...this.#constants.values(), code) as (...constants: unknown[]) => Pass;
    return make(...this.#constants.keys());
  }
}

/** Code that tests whether a count is within its limits, as a list of conditions. */
export function withinLimits(count: string, min: number, max: number): string[] {
  return [...(min > 0 ? [`${count} >= ${min}`] : []), ...(max < Infinity ? [`${count} <= ${max}`] : [])];
}

/** Ends a generated pass. The general path then decodes the payload from the start and says what is wrong. */
export const GIVE_UP = new Error('The payload needs the general path');

export function codePoints(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff][\udc00-\udfff]/g)?.length ?? 0);
}

export function noteDropped(shape: ObjectShape, object: JsonObject, run: Run): void {
  for (const key of Object.keys(object)) {
    if (object[key] !== undefined && !shape.fields.has(key)) run.dropped.push(childPointer('', key));
  }
}

/** Paths are put together on the way out, and only for what was dropped, so that other payloads pay nothing. */
export function prefixDropped({ dropped }: Run, from: number, key: string | number): void {
  const prefix = childPointer('', key);
  for (let index = from; index < dropped.length; index++) dropped[index] = prefix + dropped[index];
}

/** A copy of an object with each renamed field under all its names. Gives up if two names may disagree. */
export function withRenames(shape: ObjectShape, original: JsonObject, newestWins: boolean): JsonObject {
  const object = { ...original };
  for (const history of shape.renames) {
    if (!newestWins && !agree(namesSet(history, object), object)) throw GIVE_UP;
    shareRenamed(history, object, newestWins);
  }
  return object;
}

function agree(fields: readonly Field[], object: JsonObject): boolean {
  const values = [...new Set(fields.map(({ name }) => object[name]))];
  return values.length < 2 || (isJson(values) && new Set(values.map(canonical)).size === 1);
}
