// A shape is the static type of a value. Members are functions, so the shape of a recursive schema is made only as far as
// it is read.
import { isObject } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import type { Schema } from '../../schema/contract.ts';
import { allSchemasIn, type Keywords } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import { distinctTypes, itemOf, type SchemaNode } from '../../schema/model/node.ts';
import type { Kind } from '../cel/values.ts';
import { buttonsAt } from '../triggers/form/fields.ts';

export type ScalarKind = 'dyn' | Exclude<Kind, 'list' | 'map' | 'optional'>;

interface ListShape {
  readonly kind: 'list';
  readonly item: () => Shape;
  readonly maxItems?: number;
  /** Set when the list is written out. */
  readonly items?: readonly Shape[];
}

export interface ObjectShape {
  readonly kind: 'object';
  readonly fields: ReadonlyMap<string, () => Shape>;
  /** The fields that a writer must give. */
  readonly required?: readonly string[];
  /** The shape of any other key. A record has none. */
  readonly others?: () => Shape;
  /** Written out in the flow, so its keys are exactly `fields`. */
  readonly isWritten?: boolean;
  /** A map that is written out, with keys that may not be text. */
  readonly hasOtherKeys?: boolean;
}

interface Traits {
  readonly secret?: boolean;
  readonly isNullable?: boolean;
  /** Declared as OpenAPI declares a file. */
  readonly isBinary?: boolean;
  /** Text that is declared to hold bytes. */
  readonly isBase64?: boolean;
  /** Set for the pressed button of a form: the names that it can have. */
  readonly buttons?: readonly string[];
}

export type Shape = Traits &
  ({ readonly kind: ScalarKind } | { readonly kind: 'optional'; readonly value: Shape } | ListShape | ObjectShape);

export const DYN: Shape = { kind: 'dyn' };
export const BOOL: Shape = { kind: 'bool' };
export const INT: Shape = { kind: 'int' };
export const STRING: Shape = { kind: 'string' };

const SCALARS = { string: 'string', integer: 'int', number: 'double', boolean: 'bool' } as const;

/** Bounds a walk over shapes, since the join of recursive schemas is infinite. */
export const MAX_SHAPES = 10_000;

const shapes = new WeakMap<SchemaNode, Shape>();

export function listOf(item: Shape): ListShape {
  return { kind: 'list', item: () => item };
}

export function mapOf(value: Shape): ObjectShape {
  return { kind: 'object', fields: new Map(), others: () => value };
}

export function recordOf(fields: Readonly<Record<string, Shape>>): ObjectShape {
  return { kind: 'object', fields: new Map(Object.entries(fields).map(([name, shape]) => [name, () => shape])) };
}

export function shapeOfSchema(schema: Schema | undefined): Shape {
  return schema === undefined ? DYN : shapeOfNode(modelOf(asKept(schema)).root);
}

/** Under `x-keep-unknown`, every record may have other fields. */
function asKept(schema: Schema): Schema {
  if (!(schema as Keywords)['x-keep-unknown']) return schema;
  const open = structuredClone(schema);
  for (const part of allSchemasIn(open)) if (part.properties) part.additionalProperties ||= true;
  return open;
}

/** The shape of one position in a list of arguments. */
export function parameterOf(list: Schema | undefined, index: number): Shape {
  return list === undefined ? DYN : shapeOfNode(itemOf(modelOf(list).root, index));
}

/** What can be said of a value that has one of these shapes. */
export function join(shapes: readonly Shape[]): Shape {
  const present = [...new Set(shapes)].filter(({ kind }) => kind !== 'null');
  if (present.length < 2) return present[0] ?? shapes[0] ?? DYN;
  const secret = present.some((shape) => shape.secret);
  if (present.every((shape) => shape.kind === 'object')) return { ...joinObjects(present), secret };
  if (present.every((shape) => shape.kind === 'list')) {
    return { kind: 'list', item: lazy(() => join(present.map(({ item }) => item()))), secret };
  }
  if (present.every((shape) => shape.kind === 'optional')) {
    return { kind: 'optional', value: join(present.map(({ value }) => value)), secret };
  }
  const kinds = new Set(present.map(({ kind }) => kind));
  if (kinds.size === 1)
    return { ...present[0]!, secret, buttons: undefined, isBase64: present.every(({ isBase64 }) => isBase64) };
  return { kind: kinds.size === 2 && kinds.has('int') && kinds.has('double') ? 'double' : 'dyn', secret };
}

/** The shapes directly inside one. */
export function membersOf(shape: Shape): Shape[] {
  if (shape.kind === 'list') return [shape.item()];
  if (shape.kind === 'optional') return [shape.value];
  if (shape.kind !== 'object') return [];
  return [...shape.fields.values(), ...(shape.others ? [shape.others] : [])].map((member) => member());
}

export function holdsSecret(shape: Shape): boolean {
  const reached = new Set([shape]);
  for (const each of reached) {
    if (each.secret) return true;
    if (reached.size < MAX_SHAPES) for (const member of membersOf(each)) reached.add(member);
  }
  return false;
}

/** For a message. */
export function nameOf({ kind }: Shape): string {
  const names: Partial<Record<Shape['kind'], string>> = { int: 'an int', object: 'an object', null: 'null' };
  return names[kind] ?? (kind === 'optional' ? 'an optional' : `a ${kind}`);
}

function shapeOfNode(node: SchemaNode): Shape {
  if (!shapes.has(node)) {
    const traits = { isNullable: node.nullable, isBinary: node.parts.some(({ format }) => format === 'binary') };
    const isBase64 = node.parts.some((part) => part.format === 'byte' || part.contentEncoding === 'base64');
    shapes.set(node, {
      ...describe(node),
      ...traits,
      isBase64,
      buttons: buttonsAt(node),
      ...(node.traits.secret && { secret: true }),
    });
  }
  return shapes.get(node)!;
}

function describe(node: SchemaNode): Shape {
  const branches = node.tagged?.branches.map((branch) => branch.node) ?? node.alternatives;
  if (branches.length > 1 && !branches.includes(node)) return join(branches.map(shapeOfNode));
  const [type, ...rest] = distinctTypes(node.types);
  // A schema that lists properties describes an object, whether or not it says `type: object`.
  if (!node.typed && node.object.fields.size > 0) return objectOf(node);
  if (type === undefined || rest.length > 0) return DYN;
  if (type === 'object') return objectOf(node);
  if (type !== 'array') return { kind: SCALARS[type] };
  const item = (): Shape => (node.array.prefix.length > 0 ? DYN : shapeOfNode(node.array.rest));
  return { kind: 'list', item, maxItems: node.rules.maxItems };
}

function objectOf({ object }: SchemaNode): ObjectShape {
  const { others, patterns, renames } = object;
  const fields = [...object.fields.values()];
  const renamed = new Set(renames.flat());
  const required = fields.filter((field) => field.required && !field.node.traits.default && !renamed.has(field));
  return {
    kind: 'object',
    fields: new Map(fields.map(({ name, node }) => [name, () => shapeOfNode(node)])),
    required: required.map(({ name }) => name),
    others: patterns.size > 0 ? () => DYN : others && (() => shapeOfNode(others)),
  };
}

function joinObjects(objects: readonly ObjectShape[]): ObjectShape {
  const joined = (members: (undefined | (() => Shape))[]): (() => Shape) =>
    lazy(() => join(members.flatMap((member) => member?.() ?? [])));
  const names = new Set(objects.flatMap(({ fields }) => [...fields.keys()]));
  return {
    kind: 'object',
    fields: new Map([...names].map((name) => [name, joined(objects.map(({ fields }) => fields.get(name)))])),
    required: [...names].filter((name) => objects.every(({ required }) => required?.includes(name))),
    hasOtherKeys: objects.some(({ hasOtherKeys }) => hasOtherKeys),
    others: objects.some(({ others }) => others) ? joined(objects.map(({ others }) => others)) : undefined,
  };
}

/** The shape of a value that was written out elsewhere. Whoever takes it whole may leave some of its fields. */
export function unwritten(shape: Shape): Shape {
  return shape.kind === 'object' ? { ...shape, isWritten: undefined } : shape;
}

/** A copy of a plain value with `blank` in the place of each secret. */
export function withoutSecrets(value: unknown, shape: Shape | undefined, blank: null | undefined): unknown {
  if (shape?.secret) return blank;
  if (shape?.kind === 'optional') return withoutSecrets(value, shape.value, blank);
  if (Array.isArray(value) && shape?.kind === 'list') {
    const items = shape.items?.length === value.length ? shape.items : undefined;
    return value.map((item, index) => withoutSecrets(item, items?.[index] ?? shape.item(), blank) ?? null);
  }
  if (!isObject(value) || shape?.kind !== 'object') return value;
  const members = Object.entries(value).map(([key, member]) => [
    key,
    withoutSecrets(member, (shape.fields.get(key) ?? shape.others)?.(), blank),
  ]);
  return Object.fromEntries(members);
}
