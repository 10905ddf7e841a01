import { getOwn, isObject, type JsonObject } from '../json.ts';
import type { Field } from '../model/node.ts';
import { typeOfValue } from '../model/value-types.ts';

/** The names of a renamed field, newest first, under which an object has a value. */
export function namesGiven(history: readonly Field[], object: JsonObject): Field[] {
  return history.filter(({ name, node }) => {
    const value = getOwn(object, name);
    return value !== undefined && (value !== null || node.nullable);
  });
}

/** A zero may only be a filled-in blank, so it yields to a value under another name. */
export function isZero(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (!isObject(value)) return !value;
  return Object.getPrototypeOf(value) === Object.prototype && Object.keys(value).length === 0;
}

/**
 * Gives a renamed field's value to each of its names. With `newestWins` the newest name overwrites the others;
 * otherwise only missing and zero values are replaced. A zero is not given to a name whose schema would refuse it.
 */
export function shareRenamed(history: readonly Field[], object: JsonObject, newestWins: boolean): void {
  const given = namesGiven(history, object);
  const source = (newestWins ? undefined : given.find(({ name }) => !isZero(object[name]))) ?? given[0];
  if (!source) return;
  const value = object[source.name];
  const type = typeOfValue(value);
  for (const field of history) {
    if (field === source || (!newestWins && !isZero(getOwn(object, field.name)))) continue;
    const fits = !isZero(value) || (type === 'null' ? field.node.nullable : field.node.admitsEmpty(type));
    if (fits) object[field.name] = value;
    else if (!isZero(getOwn(object, field.name))) delete object[field.name];
  }
}
