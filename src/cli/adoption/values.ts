// What is known of an expression without running it.
import type { Function as FunctionNode } from 'acorn';
import { lazy } from '../../common/memo.ts';
import type { Location } from '../../common/problem.ts';
import type { Module } from './sources.ts';

/** A module, and the arguments of the calls that are being followed. */
export interface Scope {
  readonly module: Module;
  readonly calls: ReadonlyMap<FunctionNode, readonly Value[]>;
}

/** An export that gives a value: as it is, or when it is called or constructed without arguments. */
export interface Origin {
  readonly file: string;
  readonly name: string;
  readonly isCalled?: boolean;
}

export interface Member {
  readonly at: Location;
  readonly value: () => Value;
}

export interface ObjectValue {
  readonly kind: 'object';
  readonly members: ReadonlyMap<string, Member>;
  /** Where it may gain members that cannot be read. */
  readonly gaps: readonly Location[];
  /** Set if it is all the exports of this module. */
  readonly file?: string;
}

export type Value = { readonly origin?: Origin } & (
  | { readonly kind: 'constant'; readonly value: unknown; readonly variables?: readonly string[] }
  | ObjectValue
  | { readonly kind: 'list'; readonly items: readonly Value[] }
  | { readonly kind: 'function'; readonly node: FunctionNode; readonly scope: Scope }
  /** A global or something of a package, as in `path.join` or `@temporalio/worker.Worker.create`. */
  | { readonly kind: 'external'; readonly name: string }
  /** It depends on a condition. */
  | { readonly kind: 'either'; readonly options: readonly Value[] }
  | { readonly kind: 'unknown' }
);

export const UNKNOWN: Value = { kind: 'unknown' };
export const UNDEFINED: Value = { kind: 'constant', value: undefined };

export const constant = (value: unknown, from: readonly Value[] = []): Value => ({
  kind: 'constant',
  value,
  variables: from.flatMap(variablesOf),
});

/** The environment variables that a value was computed from. */
export function variablesOf(value: Value): readonly string[] {
  return (value.kind === 'constant' && value.variables) || [];
}

export function textOf(value: Value): string | undefined {
  return value.kind === 'constant' && typeof value.value === 'string' ? value.value : undefined;
}

/** Whether it is nothing, or an empty list, on every machine. */
export function isAbsent(value: Value): boolean {
  if (value.kind === 'either') return value.options.every(isAbsent);
  if (value.kind === 'list') return value.items.length === 0;
  return value.kind === 'constant' && !value.value && variablesOf(value).length === 0;
}

export function optionsOf(value: Value): readonly Value[] {
  return value.kind === 'either' ? value.options : [value];
}

/** One of several values. Objects become one object, whose members are each one of several. */
export function either(values: readonly Value[]): Value {
  const options = values
    .flatMap(optionsOf)
    .filter((value, index, all) => index === all.findIndex((other) => isSame(value, other)));
  const objects = options.filter((value) => value.kind === 'object');
  if (options.length <= 1) return options[0] ?? UNDEFINED;
  if (objects.length === 0 || !options.every((value) => value.kind === 'object' || isAbsent(value)))
    return { kind: 'either', options };
  const members = new Map<string, Member>();
  for (const [key, { at }] of objects.flatMap((object) => [...object.members])) {
    members.set(key, { at, value: lazy(() => either(options.map((option) => memberOf(option, key)))) });
  }
  return { kind: 'object', members, gaps: objects.flatMap(({ gaps }) => gaps) };
}

function isSame(one: Value, other: Value): boolean {
  if (one.kind === 'constant' && other.kind === 'constant')
    return one.value === other.value && variablesOf(one).join() === variablesOf(other).join();
  if (one.kind === 'object' && other.kind === 'object' && one.file) return one.file === other.file;
  return one === other;
}

/** As `{ ...first, ...second }`. */
export function spread(first: ObjectValue, second: Value, at: Location): ObjectValue {
  if (isAbsent(second)) return first;
  if (second.kind !== 'object') return { kind: 'object', members: first.members, gaps: [...first.gaps, at] };
  if (first.members.size + first.gaps.length === 0) return second;
  const members = new Map(first.members);
  for (const [key, member] of second.members) {
    const earlier = members.get(key);
    // A member that is there only under a condition leaves the earlier one otherwise.
    const value = (): Value => {
      const later = member.value();
      if (!earlier || later.kind !== 'either') return later;
      return either(later.options.map((option) => (option === UNDEFINED ? earlier.value() : option)));
    };
    members.set(key, { at: member.at, value });
  }
  return { kind: 'object', members, gaps: [...first.gaps, ...second.gaps] };
}

export function objectOf(members: Iterable<readonly [string, Member]> = []): ObjectValue {
  return { kind: 'object', members: new Map(members), gaps: [] };
}

export function memberOf(owner: Value, key: string): Value {
  switch (owner.kind) {
    case 'object':
      return owner.members.get(key)?.value() ?? (owner.gaps.length > 0 ? UNKNOWN : UNDEFINED);
    case 'list':
      return (/^\d+$/.test(key) && owner.items[Number(key)]) || UNKNOWN;
    case 'external':
      return key === 'default' ? owner : { kind: 'external', name: `${owner.name}.${key}` };
    case 'either':
      return either(owner.options.map((option) => memberOf(option, key)));
    default:
      return isAbsent(owner) ? UNDEFINED : UNKNOWN;
  }
}

/** What `JSON.parse` gave. */
export function fromJson(json: unknown, at: Location): Value {
  if (Array.isArray(json)) return { kind: 'list', items: json.map((item) => fromJson(item, at)) };
  if (typeof json !== 'object' || json === null) return constant(json);
  return objectOf(Object.entries(json).map(([key, each]) => [key, { at, value: () => fromJson(each, at) }]));
}
