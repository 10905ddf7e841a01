// The names of a renamed field are compared one by one, but a decoder passes values between them. That changes nothing
// while they read a value alike. Once they differ in what they drop, fill or do with null, a result depends on which
// name won, and an edit that is safe for each name alone can change it. No proof is attempted for such an edit.

import { canonical } from '../json.ts';
import type { Field, ObjectShape } from '../model/node.ts';
import { memberOf, type Place, type Walk } from './change.ts';
import { hasKind } from './kinds.ts';
import type { Side } from './version.ts';

/** The names that a field has had, newest first; just its own if it was never renamed. */
export function namesOfField(shape: ObjectShape, field: Field): readonly Field[] {
  return shape.renames.find((history) => history.includes(field)) ?? [field];
}

/** Reports each renamed field that changed while its names, in either version, do not read a value alike. */
export function compareRenames(walk: Walk, place: Place): void {
  const { fields } = place.before.node.object;
  for (const names of place.after.node.object.renames) {
    const earlier = names.flatMap(({ name }) => fields.get(name) ?? []);
    if (earlier.length === 0) continue;
    const versions = [
      [place.before, earlier],
      [place.after, names],
    ] as const;
    const changed = (differ: (was: Field, is: Field) => boolean): boolean =>
      names.some((field) => !fields.has(field.name) || differ(fields.get(field.name)!, field));

    const nullsDiverge =
      versions.some(([, each]) => differInNulls(each)) && changed((was, is) => blanksOf(was) !== blanksOf(is));
    const membersDiverge =
      versions.some(([side, each]) => differInMembers(walk, place, side, each)) &&
      changed((was, is) => walk.differs(memberOf(place, is.name, [was.node, is.node])));
    if (!nullsDiverge && !membersDiverge) continue;
    const listed = new Intl.ListFormat('en').format(names.map(({ name }) => `"${name}"`));
    const message = `${listed} are one field but differ in their ${nullsDiverge ? 'null or zero' : 'members'}; give them the same schema.`;
    walk.report({ effect: 'incompatible', rule: 'field-renamed', message, place, key: names[0]!.name, doubtful: true });
  }
}

/** All that decides what a name makes of null, of a zero and of no value. */
function blanksOf(field: Field): string {
  return canonical([zerosOf(field), field.required, field.node.zero ?? null, field.node.traits.default ?? null]);
}

function zerosOf({ node }: Field): string {
  return [node.nullable, ...[...node.types].filter((type) => node.admitsEmpty(type)).sort()].join();
}

/** A zero that only some names take leaves the others to be filled, and null may then win or lose against it. */
function differInNulls(names: readonly Field[]): boolean {
  return names.some(({ node }) => node.nullable) && new Set(names.map(zerosOf)).size > 1;
}

function differInMembers(walk: Walk, place: Place, side: Side, [newest, ...older]: readonly Field[]): boolean {
  if (![newest!, ...older].some(({ node }) => hasKind(node, 'object') || hasKind(node, 'array'))) return false;
  const within = { ...place, before: side, after: side };
  return older.some(({ name, node }) => walk.differs(memberOf(within, name, [node, newest!.node])));
}
