// What the kinds of trigger share to declare their events, and to find ids in them.
import { fieldOf } from '../../common/json.ts';
import { text } from '../../plugins/descriptor/format.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { jsonInputOf } from '../../schema/arguments.ts';
import type { Schema } from '../../schema/contract.ts';
import { compileDecoder } from '../../schema/decoder.ts';
import { rebased } from '../../schema/keywords.ts';
import { readSchema } from '../../schema/read.ts';
import { textOf } from '../json.ts';
import { FaultError } from '../problems.ts';

export const TEXT = { type: 'string' };
export const TEXT_MAP = { type: 'object', additionalProperties: TEXT };

/** A user's schema, ready to stand at a place such as `properties/body` in an event's. */
export function embeddedAt(schema: unknown, place: string): object {
  return { ...(rebased(schema as Schema, `#/${place}`) as object), $schema: undefined };
}

export function eventSchemaOf(properties: object, required: readonly string[], $defs?: object): Schema {
  const document = JSON.stringify({ type: 'object', required, properties, $defs });
  return readSchema(JSON.parse(document), { origin: 'imported' });
}

export const fieldPath = text.regex(/^[^.]+(?:\.[^.]+)*$/, "must be a field's name, or names joined by dots");

/** A number in the path is an index, where there is a list. */
export function fieldAt(value: unknown, path: string): unknown {
  const memberOf = (holder: unknown, key: string): unknown =>
    Array.isArray(holder) ? holder[Number(key)] : fieldOf(holder, key);
  return path.split('.').reduce(memberOf, value);
}

/** A value that can tell things apart, as text. */
export function asId(value: unknown): string | undefined {
  const isId = typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint';
  return isId && value !== '' ? String(value) : undefined;
}

/** A field as text, which is empty for an object or a list. */
export function idAt(value: unknown, path: string): string | undefined {
  const field = fieldAt(value, path);
  if (field === undefined || field === null) return undefined;
  return typeof field === 'boolean' ? String(field) : (asId(field) ?? '');
}

/** Refuses a trigger's `with` that its activity or listener would refuse, or drop a part of. */
export function checkWith({ name, contract }: Activity, given: unknown): void {
  const onDropped = (path: string): never => {
    throw new Error(`${path} is not a field that it takes`);
  };
  try {
    compileDecoder(jsonInputOf(contract), { role: 'input', relay: false, onDropped }).parse(textOf(given));
  } catch (error) {
    const message = `with does not fit ${name}: ${(error as Error).message}`;
    const remedy = `Give with the fields that the plugin declares as the input of ${name}.`;
    throw new FaultError({ code: 'invalid-value', message, remedy }, ['with']);
  }
}
