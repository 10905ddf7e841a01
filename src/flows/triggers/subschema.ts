import type { Schema } from '../../schema/contract.ts';
import { getOwn, isObject, type JsonObject } from '../../schema/json.ts';

export interface Located {
  readonly pointer: string;
  readonly schema: JsonObject;
}

/** The subschema at a pointer or, if it is a reference, the one that it leads to, with what stood beside it. */
export function locate(root: Schema, pointer: string): Located {
  const names = pointer.split('/').map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
  const found = names.slice(1).reduce<unknown>((owner, name) => isObject(owner) && getOwn(owner, name), root);
  const { $ref, ...schema } = isObject(found) ? found : ({} as JsonObject);
  if (typeof $ref !== 'string') return { pointer, schema };
  const target = locate(root, decodeURIComponent($ref.slice(1)));
  return { pointer: target.pointer, schema: { ...target.schema, ...schema } };
}
