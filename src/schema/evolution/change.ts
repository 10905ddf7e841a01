import { childPointer } from '../../common/pointer.ts';
import type { Keywords } from '../keywords.ts';
import type { SchemaNode } from '../model/node.ts';
import type { Effect, Rule } from './finding.ts';
import type { Gap } from './gaps.ts';
import type { Kind } from './kinds.ts';
import type { Sameness } from './sameness.ts';
import { at, type Budget, type Side } from './version.ts';

/** One position of a payload, as the two versions see it. */
export interface Place {
  readonly before: Side;
  readonly after: Side;
  readonly path: string;
  /** The object or list that holds this position, and a key under which it does. */
  readonly holder?: { readonly place: Place; readonly key: string | number };
  /** Only this kind of value comes here. */
  readonly only?: Kind;
  /** The tags that picked these branches. */
  readonly tags?: ReadonlyMap<string, unknown>;
  /** Something above looks at the value as a whole, so that it notices when a key is dropped. */
  readonly watched: boolean;
  /** Before any field is filled in, a value above is compared with its `enum` or `const`, or under its other names. */
  readonly comparedWith?: 'constants' | 'names';
  readonly secret: boolean;
}

/** A difference between the versions, before it is judged for a role. */
export interface Change extends Omit<Gap, 'what'> {
  readonly effect: Effect;
  readonly rule: Rule;
  readonly message: string;
  readonly place: Place;
  /** The change is to this key of the object at `place`. */
  readonly key?: string;
  /** Where it is shown, when that is not at its place and key. */
  readonly path?: string;
  /** It counts only if nothing else is reported at its path. */
  readonly fallback?: boolean;
}

/** What every step of one comparison works with. */
export interface Walk {
  readonly budget: Budget;
  readonly sameness: Sameness;
  /** The walk answers `differs`, so it also reports what no caller notices. */
  readonly exact: boolean;
  /** Whether there is any difference at or below a place. Nothing is reported. */
  differs(place: Place): boolean;
  report(change: Change): void;
  /** Has a place compared later, unless one like it already is. */
  visit(place: Place): void;
  /** Reports a change of implied zero, whose effect depends on what else is found at `field`. */
  reportZero(change: Change, field: Place): void;
}

export function pathOf({ path, place, key }: Change): string {
  return path ?? (key === undefined ? place.path : childPointer(place.path, key));
}

/** The place of a member. `label` is its name in paths, when `key` only stands for many. */
export function memberOf(
  place: Place,
  key: string | number,
  [before, after]: readonly [SchemaNode, SchemaNode],
  label = key,
): Place {
  return {
    before: at(place.before, before),
    after: at(place.after, after),
    path: childPointer(place.path, label),
    holder: { place, key },
    watched: isWatched(place),
    comparedWith: comparisonOf(place, key),
    secret: place.secret || before.traits.secret || after.traits.secret,
  };
}

function comparisonOf({ comparedWith, before: { node } }: Place, key: string | number): Place['comparedWith'] {
  if ([...node.parts, ...node.mentions].some(listsValues)) return 'constants';
  return comparedWith ?? (node.object.renames.flat().some(({ name }) => name === key) ? 'names' : undefined);
}

function listsValues(part: Keywords): boolean {
  return part.enum !== undefined || 'const' in part;
}

/** Whether the old version compares this value with others, or with constants, here or further up. */
export function isWatched({ watched, before: { node } }: Place): boolean {
  return watched || [...node.parts, ...node.mentions].some((part) => part.uniqueItems || listsValues(part));
}

/** Reports values that only one of the versions allows. */
export function reportGap(walk: Walk, place: Place, effect: 'narrower' | 'wider', gap: Gap, key?: string): void {
  const { what, ...details } = gap;
  const message = `${effect === 'narrower' ? 'No longer allows' : 'Now also allows'} ${what}.`;
  walk.report({ ...details, effect, message, place, key });
}

/** Each version in turn as the one that allows more, with the effect that this has. */
export function bothWays({ before, after }: Place): [effect: 'narrower' | 'wider', more: Side, fewer: Side][] {
  return [
    ['narrower', before, after],
    ['wider', after, before],
  ];
}
