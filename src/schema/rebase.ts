import type { Schema } from './contract.ts';

/** A schema's own references start at its root. This moves that to a place in another document, such as `#/a/b`. */
export function rebased(schema: Schema, root: string): Schema {
  const json = JSON.stringify(schema, (key, value: unknown) => {
    if (typeof value === 'bigint') return Number(value);
    return key === '$ref' && typeof value === 'string' ? value.replace(/^#/, () => root) : value;
  });
  return JSON.parse(json) as Schema;
}
