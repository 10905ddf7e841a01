import type { Schema } from '../contract.ts';
import { isObject, type JsonObject } from '../json.ts';
import { modelOf } from '../model/model.ts';
import { childPointer, pointerKeys, valueAt } from '../pointer.ts';
import type { Place, References } from './references.ts';

/** The values that a `discriminator` gives to one branch, by its `mapping` or by the name of the branch's schema. */
export interface TagHint {
  readonly branch: JsonObject;
  readonly tag: string;
  readonly values: readonly string[];
}

/** Takes the `mapping` out of a converted schema's `discriminator`: it names targets that the result renames. */
export function tagHintsOf(converted: JsonObject, place: Place, references: References): TagHint[] {
  if (!isObject(converted.discriminator)) return [];
  const { propertyName, mapping } = converted.discriminator;
  converted.discriminator = { propertyName };
  const keyword = converted.oneOf ? 'oneOf' : 'anyOf';
  const written = (place.value as JsonObject)[keyword] as unknown[];
  const targetOf = (ref: unknown): Place | undefined => {
    try {
      return references.resolve(ref as string, place);
    } catch {
      return undefined;
    }
  };
  const mapped = Object.entries(isObject(mapping) ? mapping : {});
  return ((converted[keyword] ?? []) as JsonObject[]).flatMap((branch, index) => {
    const original = written[index];
    const target = isObject(original) ? targetOf(original.$ref) : undefined;
    if (!target) return [];
    const name = pointerKeys(target.pointer).at(-1);
    const matches = mapped.filter(([, ref]) => ref === name || targetOf(ref)?.value === target.value);
    const values = matches.length > 0 || name === undefined ? matches.map(([value]) => value) : [name];
    const tag = propertyName as string;
    return values.length > 0 && !fixesTag(target.value, tag) ? [{ branch, tag, values }] : [];
  });
}

/** The usual branch gives its tag one value in so many words, which is seen without building a model. */
function fixesTag(branch: unknown, tag: string): boolean {
  const field = valueAt(branch, childPointer('/properties', tag));
  if (!isObject(field) || '$ref' in field || '$ref' in (branch as JsonObject)) return false;
  return 'const' in field || (Array.isArray(field.enum) && field.enum.length === 1);
}

/** Writes its values into each branch that does not fix its tag itself, so that the result needs no mapping. */
export function applyTagHints(schema: Schema, hints: readonly TagHint[]): void {
  if (hints.length === 0) return;
  const model = modelOf(schema);
  const listedFor = ({ branch, tag }: TagHint): unknown[] | undefined => {
    const rules = model.nodeOf(branch).object.fields.get(tag)?.node.rules;
    const listed = rules?.values ?? rules?.openValues;
    return listed && [...listed.values()];
  };
  const needed = hints.filter((hint) => {
    const node = model.nodeOf(hint.branch);
    if (node.tagged || node.unions.length > 0 || !node.types.has('object')) return false;
    // Branches often inherit one enum of all the tags, of which the hint picks a part.
    const listed = listedFor(hint);
    return !listed || (listed.length > hint.values.length && hint.values.every((value) => listed.includes(value)));
  });
  for (const { branch, tag, values } of needed) {
    branch.properties = { ...(branch.properties as JsonObject | undefined), [tag]: { enum: values } };
  }
}
