// In an answer every enum is open, so an object fits branches of an untagged union that it is plainly not meant as. That
// would hide an unknown tag, or what it lacks of the branch that it is meant as.
import { canonical, getOwn, isObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { SchemaNode, Union } from '../model/node.ts';
import { viewsOf } from '../model/views.ts';

type Branches = readonly SchemaNode[];

const MAX_REMEMBERED = 1000;

/** Whether every branch lists the values of a field, and none lists the one that an object has. */
export function hasUnknownTag(branches: readonly SchemaNode[], tag: string, value: unknown): boolean {
  const given = isObject(value) ? getOwn(value, tag) : undefined;
  if (branches.length < 2 || given === undefined || typeof given === 'object') return false;
  return viewsOf(branches, value).every(({ object }) => {
    const rules = object.fields.get(tag)?.node.rules;
    return (rules?.values ?? rules?.openValues)?.has(canonical(given)) === false;
  });
}

/** Leaves out a branch that has another constant in a field whose value some branch lists. Never leaves out all. */
export function meantBranches(branches: readonly SchemaNode[], value: unknown): readonly SchemaNode[] {
  if (branches.length < 2 || !isObject(value)) return branches;
  const listed = new Set<string>();
  const otherConstantsOf = ({ object }: SchemaNode): string[] =>
    [...object.fields.values()].flatMap(({ name, node: { rules } }) => {
      const [values, given] = [rules.values ?? rules.openValues, getOwn(value, name)];
      if (!values || given === undefined || typeof given === 'object') return [];
      if (!values.has(canonical(given))) return values.size === 1 ? [name] : [];
      listed.add(name);
      return [];
    });
  const differences = branches.map((branch) => viewsOf([branch], value).map(otherConstantsOf));
  const meant = branches.filter((_, at) => differences[at]!.some((names) => !names.some((name) => listed.has(name))));
  return meant.length > 0 ? meant : branches;
}

/**
 * Gives the function that finds the branches which a value may match, remembering them by the listed values in it.
 * Undefined for a union of which all always may.
 */
export function candidatesFinder({ branches, discriminator }: Union): ((value: unknown) => Branches) | undefined {
  const objects = branches.filter(({ types }) => types.has('object'));
  if (objects.length < 2) return undefined;
  const listed = new Map<string, Set<unknown>>();
  for (const { name, node } of viewsOf(objects, {}).flatMap(({ object }) => [...object.fields.values()])) {
    const values = node.rules.values ?? node.rules.openValues;
    for (const value of values?.values() ?? []) remember(listed, name, () => new Set()).add(value);
  }
  if (listed.size === 0) return undefined;

  const fields = [...listed];
  const find = (value: unknown): Branches =>
    discriminator !== undefined && hasUnknownTag(objects, discriminator, value) ? [] : meantBranches(objects, value);
  const found = new Map<string, Branches>();
  return (value) => {
    if (!isObject(value)) return branches;
    let key = '';
    for (const [name, values] of fields) {
      const given = getOwn(value, name);
      if (typeof given === 'bigint' || (typeof given === 'object' && given !== null)) return find(value);
      if (given === undefined || given === null) key += given === null ? 'null,' : ',';
      else key += values.has(given) ? `${JSON.stringify(given)},` : '?,';
    }
    if (found.size >= MAX_REMEMBERED) found.clear();
    return remember(found, key, () => find(value));
  };
}
