import { type JsonObject, LongDecimal } from '../../common/json.ts';
import type { SchemaNode } from '../model/node.ts';
import { viewsOf } from '../model/views.ts';

/** Stands for a value that `JSON.stringify` would drop, empty or refuse. */
export class Unwritable {
  readonly message: string;

  constructor(what: string, remedy: string) {
    this.message = `is ${what}, which JSON cannot hold; ${remedy}`;
  }
}

const REMEDIES: Readonly<Record<string, string>> = {
  Map: 'convert it with Object.fromEntries',
  Set: 'convert it to an array',
  Promise: 'await it',
};

/**
 * One level of a handler's value as `JSON.stringify` sees it: `toJSON` applied, boxes opened, own fields only. An
 * instance also gives the fields that `nodes` declare and its class has getters for.
 */
export function plainValue(original: unknown, nodes: readonly SchemaNode[] = []): unknown {
  if (original instanceof Unwritable || original instanceof LongDecimal) return original;
  if (original instanceof Date && Number.isNaN(original.getTime()))
    return new Unwritable('an invalid Date', 'check it');
  const value = hasToJson(original) ? original.toJSON() : original;
  if (typeof value === 'function' || typeof value === 'symbol') {
    return new Unwritable(`a ${typeof value}`, 'give plain data');
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  if (Object.getPrototypeOf(value) === Object.prototype) return value;
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind === 'String' || kind === 'Number' || kind === 'Boolean' || kind === 'BigInt') return value.valueOf();
  if (kind === 'Object' || kind === 'Module') return fieldsOf(value, nodes);
  return new Unwritable(`${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}`, REMEDIES[kind] ?? 'convert it to plain data');
}

function fieldsOf(instance: object, nodes: readonly SchemaNode[]): JsonObject {
  const fields: JsonObject = { ...instance };
  const read = (name: string): void => {
    if (!Object.hasOwn(fields, name) && inheritsGetter(instance, name)) fields[name] = Reflect.get(instance, name);
  };
  // Tags come first, since they decide which other fields are declared.
  for (let node of nodes as readonly (SchemaNode | undefined)[]) {
    for (; node?.tagged; node = node.tagged.pick(fields[node.tagged.tag])) read(node.tagged.tag);
  }
  for (const view of viewsOf(nodes, fields)) for (const name of view.object.fields.keys()) read(name);
  return fields;
}

function inheritsGetter(instance: object, name: string): boolean {
  let holder = Object.getPrototypeOf(instance) as object | null;
  while (holder && !Object.hasOwn(holder, name)) holder = Object.getPrototypeOf(holder) as object | null;
  return holder !== null && Object.getOwnPropertyDescriptor(holder, name)?.get !== undefined;
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof value === 'object' && value !== null && typeof (value as { toJSON?: unknown }).toJSON === 'function';
}
