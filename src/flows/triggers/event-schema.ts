import type { Schema } from '../../schema/contract.ts';
import { readSchema } from '../../schema/read.ts';
import { rebased } from '../../schema/rebase.ts';

export const TEXT = { type: 'string' };
export const TEXT_MAP = { type: 'object', additionalProperties: TEXT };

/** A user's schema, ready to stand at a place such as `properties/body` in an event's. */
export function placed(schema: unknown, place: string): object {
  return { ...(rebased(schema as Schema, `#/${place}`) as object), $schema: undefined };
}

export function eventOf(properties: object, required: readonly string[], $defs?: object): Schema {
  const document = JSON.stringify({ type: 'object', required, properties, $defs });
  return readSchema(JSON.parse(document), { origin: 'imported' });
}
