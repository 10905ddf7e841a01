// The places where a payload differs from its schema, and what a tolerant decoder does about them.
import { getOwn, isObject, type JsonObject, LongDecimal } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { remember } from '../../common/memo.ts';
import { childPointer, pointerKeys, valueAt } from '../../common/pointer.ts';
import type { Violation } from '../contract.ts';
import { type SchemaNode, type TaggedUnion, typeOfValue } from '../model/node.ts';
import { followPointer } from '../model/views.ts';
import { maskPointer, mayBeSecretAt } from '../secrets.ts';

/** Past this many, an output lists only the first mismatch at each further schema path. */
const LISTED_IN_FULL = 100;
const MAX_LISTED = 1000;
export const ITEMS_SAMPLED = 16;

const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d{1,2})?$/;
const WHOLE = /^-?\d+(?=(?:\.0+)?$)/;
const SHORT_NUMBER = 15;
const LONGEST_NUMBER = 100;

export interface Mismatch {
  /** An `unknown` field is not declared. A `converted` value had another type, or was a null that means missing. */
  readonly kind: 'unknown' | 'converted' | 'invalid';
  /** The JSON Pointer into the payload. */
  path: string;
  /** The same, with `*` for each index of a list and each key of a map. */
  schemaPath: string;
  /** What stood there. */
  readonly value: unknown;
  /** For an `invalid` one. */
  readonly message?: string;
  /** For an `unknown` one: the tag that picked the branch of its object. That is part of the schema, and no data. */
  tag?: string;
  /** How many like it this one stands for, if not just itself. */
  count?: number;
  /** For an `unknown` one: what dropped it, which differs between the branches of a union. */
  readonly by?: object;
}

/** A mismatch at a pointer into a payload that `root` describes. */
export function mismatchAt(
  root: SchemaNode,
  payload: unknown,
  kind: Mismatch['kind'],
  path: string,
  message?: string,
): Mismatch {
  let schemaPath = '';
  let value = payload;
  const steps = followPointer(root, path, payload);
  for (const [at, { key, known, parents }] of steps.entries()) {
    // Under a renamed field's other name, the payload has nothing.
    const isIndex =
      value === undefined ? known && !parents.some(({ object }) => object.fields.has(key)) : Array.isArray(value);
    const isNamed = isIndex
      ? parents.some(({ array }) => Number(key) < array.prefix.length)
      : known || (kind === 'unknown' && at === steps.length - 1);
    schemaPath = childPointer(schemaPath, isNamed ? key : '*');
    value = typeof value === 'object' && value !== null ? getOwn(value as JsonObject, key) : undefined;
  }
  return { kind, path, schemaPath, value, message };
}

/** Gives the function that finds the `tag` of an unknown field. It looks at the schema once for each schema path. */
export function tagFinder(root: SchemaNode): (mismatch: Mismatch, payload: unknown) => string | undefined {
  const unions = new Map<string, TaggedUnion | undefined>();
  return ({ path, schemaPath }, payload) => {
    // Callers choose the last key.
    const holderOf = (pointer: string): string => pointer.slice(0, pointer.lastIndexOf('/'));
    if (unions.size > MAX_LISTED) unions.clear();
    const union = remember(unions, holderOf(schemaPath), () => {
      const nodes = followPointer(root, holderOf(path), payload).at(-1)?.children ?? [root];
      return nodes.find(({ tagged }) => tagged)?.tagged;
    });
    const value = union && valueAt(payload, childPointer(holderOf(path), union.tag));
    return union?.branches.some(({ values }) => values.includes(value)) ? String(value) : undefined;
  };
}

/** Takes the keys that are part of a secret out of both paths. */
export function maskPaths(mismatch: Mismatch, root: SchemaNode, payload: unknown): void {
  const { schemaPath } = mismatch;
  if (!mayBeSecretAt(root, schemaPath.slice(0, Math.max(0, schemaPath.lastIndexOf('/'))))) return;
  const masked = maskPointer(root, mismatch.path, payload);
  if (masked === mismatch.path) return;
  const keys = pointerKeys(masked);
  mismatch.tag = undefined;
  mismatch.path = masked;
  mismatch.schemaPath = pointerKeys(schemaPath).reduce(
    (path, key, at) => childPointer(path, keys[at] === MASK ? MASK : key),
    '',
  );
}

/** The type of a value as an operator sees it: one of JSON's, `integer`, `missing`, or a list's, such as `string[]`. */
export function typeNameOf(value: unknown): string {
  if (value === undefined) return 'missing';
  if (!Array.isArray(value)) return typeOfValue(value);
  const types = new Set(value.slice(0, ITEMS_SAMPLED).map(typeOfValue));
  if (types.has('number')) types.delete('integer');
  const [type] = types;
  return types.size === 1 && type !== 'array' && type !== 'null' ? `${type}[]` : 'array';
}

/** A scalar as a type that the nodes take. Undefined if they take its own, or if it would lose anything. */
export function converted(value: unknown, nodes: readonly SchemaNode[]): unknown {
  const type = typeOfValue(value);
  if (type === 'null' || type === 'array' || type === 'object' || takes(nodes, type)) return undefined;
  if (typeof value !== 'string') return takes(nodes, 'string') ? textOf(value) : undefined;
  if (value === 'true' || value === 'false') return takes(nodes, 'boolean') ? value === 'true' : undefined;
  const number = numberIn(value);
  return number !== undefined && takes(nodes, typeOfValue(number)) ? number : undefined;
}

function takes(nodes: readonly SchemaNode[], type: string): boolean {
  return nodes.some(({ types }) => (types as ReadonlySet<string>).has(type));
}

function textOf(scalar: unknown): string | undefined {
  if (scalar instanceof LongDecimal) return scalar.text;
  return typeof scalar === 'number' && !Number.isFinite(scalar) ? undefined : String(scalar);
}

/** Only JSON's own spelling counts: `"007"` and `"-0"` would not come back. */
function numberIn(text: string): number | bigint | LongDecimal | undefined {
  if (text.length > LONGEST_NUMBER || !NUMBER.test(text)) return undefined;
  const number = Number(text);
  if (Object.is(number, -0)) return undefined;
  if (text.length <= SHORT_NUMBER) return number;
  const whole = WHOLE.exec(text)?.[0];
  if (whole !== undefined) return Number.isSafeInteger(Number(whole)) ? Number(whole) : BigInt(whole);
  return String(number) === text ? number : new LongDecimal(text);
}

/** The entries that a handler, or the host before a client, has already put in an output's list. */
export function listedIn(output: unknown, list: string): Violation[] {
  const entries = valueAt(output, childPointer('', list));
  const isEntry = (entry: unknown): entry is Violation =>
    isObject(entry) && typeof entry.path === 'string' && typeof entry.message === 'string';
  return Array.isArray(entries) ? entries.filter(isEntry) : [];
}

/** An output's list. It is bounded, so that it cannot push a long answer over a payload limit. */
export function listOf(invalid: readonly Mismatch[]): Violation[] {
  const [paths, schemaPaths] = [new Set<string>(), new Set<string>()];
  const listed: Violation[] = [];
  let unlisted = 0;
  for (const { path, schemaPath, message = '' } of invalid) {
    const hasRoom = listed.length < LISTED_IN_FULL || (listed.length < MAX_LISTED && !schemaPaths.has(schemaPath));
    if (!hasRoom) unlisted += 1;
    if (!hasRoom || paths.has(path)) continue;
    paths.add(path);
    schemaPaths.add(schemaPath);
    listed.push({ path, message });
  }
  return unlisted > 0 ? [...listed, { path: '', message: `has ${unlisted} more mismatches like these` }] : listed;
}
