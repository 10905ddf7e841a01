import { getOwn, isObject, type JsonObject } from '../../common/json.ts';
import { type Field, typeOfValue } from '../model/node.ts';
import { viewsOf } from '../model/views.ts';

/** The names of a renamed field, newest first, that have a value other than zero, which may be a filled-in blank. */
export function namesSet(history: readonly Field[], object: JsonObject): Field[] {
  return history.filter(({ name, node }) => {
    const value = getOwn(object, name);
    if (Array.isArray(value)) return value.length > 0;
    if (!isObject(value)) return Boolean(value);
    if (Object.getPrototypeOf(value) !== Object.prototype || Object.keys(value).length > 0) return true;
    return viewsOf([node], value).some((view) => view.object.kind === 'record' || view.object.kind === 'open');
  });
}

/**
 * Gives a renamed field's value to each of its names. With `newestWins` the newest name overwrites the others;
 * otherwise only missing and zero values are replaced. A zero is not given to a name whose schema would refuse it.
 */
export function shareRenamed(history: readonly Field[], object: JsonObject, newestWins: boolean): void {
  const set = namesSet(history, object);
  const source = (newestWins ? undefined : set[0]) ?? history.find((field) => isGiven(field, object));
  if (!source) return;
  const value = object[source.name];
  const type = typeOfValue(value);
  for (const field of history) {
    if (field === source || (!newestWins && set.includes(field))) continue;
    const fits = set.includes(source) || (type === 'null' ? field.node.nullable : field.node.admitsEmpty(type));
    if (fits) object[field.name] = value;
    else if (set.includes(field)) delete object[field.name];
  }
}

function isGiven({ name, node }: Field, object: JsonObject): boolean {
  const value = getOwn(object, name);
  return value !== undefined && (value !== null || node.nullable);
}
