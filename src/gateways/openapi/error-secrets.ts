// Finds the secret fields of an operation's unsuccessful answers, which have no contract that could mark them.
import { isObject, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Document } from './document.ts';

/** The schema of an error may lead to most of a large document. The nearest ones are looked at. */
const MAX_SCHEMAS = 500;

const namesBySchema = new WeakMap<JsonObject, string[]>();

/** Their names, or undefined if there are none. `responses` are as the document has them, in any of its versions. */
export function secretErrorFields(responses: unknown, document: Document): string[] | undefined {
  // A broken reference here must not cost the operation.
  const follow = (value: unknown): JsonObject => {
    try {
      return document.follow(value);
    } catch {
      return {};
    }
  };
  const names = Object.entries(follow(responses))
    .filter(([status]) => !status.startsWith('2'))
    .map(([, response]) => follow(response))
    .flatMap((response) => [response, ...Object.values(follow(response.content))])
    .map((holder) => follow(follow(holder).schema))
    .flatMap((schema) => remember(namesBySchema, schema, () => secretFieldsIn(schema, follow)));
  return names.length > 0 ? [...new Set(names)] : undefined;
}

function secretFieldsIn(root: JsonObject, follow: (value: unknown) => JsonObject): string[] {
  const names: string[] = [];
  const reached = new Set([root]);
  for (const { properties, items, additionalProperties, allOf, anyOf, oneOf } of reached) {
    const fields = Object.entries(follow(properties));
    for (const [name, field] of fields) if (isSecret(field) || isSecret(follow(field))) names.push(name);
    const members = [fields.map(([, field]) => field), items, additionalProperties, allOf, anyOf, oneOf].flat();
    if (reached.size < MAX_SCHEMAS) for (const member of members.filter(isObject)) reached.add(follow(member));
  }
  return names;
}

function isSecret(schema: unknown): boolean {
  return isObject(schema) && (schema.format === 'password' || schema['x-secret'] === true);
}
