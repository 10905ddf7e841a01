import { hash } from 'node:crypto';
import type { Tool } from '@modelcontextprotocol/server';
import { markDigits } from '../../gateways/mcp/digits.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { Schema } from '../../schema/contract.ts';
import { writeWithDigits } from '../../schema/digits.ts';
import type { JsonObject } from '../../schema/json.ts';
import { allSchemasIn } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import { MASK, maskSchema } from '../../schema/secrets.ts';

/** An activity as a tool. */
export interface ActivityTool {
  readonly activity: string;
  readonly definition: Tool;
  /** A tool's arguments are always an object, so any other input is the argument named `WRAPPER`. */
  readonly isWrapped: boolean;
}

export const WRAPPER = 'input';

/** MCP allows 128 characters, but the models behind many clients take no more than this. */
const MAX_NAME_LENGTH = 64;

export function toolOf({ name, description, contract: { input = true, output } }: Activity): ActivityTool {
  const { typed, types } = modelOf(input).root;
  const isWrapped = typed && !isOnlyObject(types);
  const inputSchema = (isWrapped ? wrapped(shown(input)) : { ...shown(input), type: 'object' }) as Tool['inputSchema'];
  const outputSchema = output === undefined ? undefined : outputSchemaOf(output);
  const definition = { name: toolNameOf(name), description, inputSchema, outputSchema };
  return { activity: name, definition, isWrapped };
}

/** No activity's name has a "_", so a shortened one clashes with none. */
export function toolNameOf(activity: string): string {
  if (activity.length <= MAX_NAME_LENGTH) return activity;
  const suffix = `_${hash('sha256', activity).slice(0, 12)}`;
  return activity.slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}

/** For older clients the library wraps every output whose schema does not say, at its root, that it is an object. */
function outputSchemaOf(output: Schema): JsonObject {
  const { types, nullable } = modelOf(output).root;
  return isOnlyObject(types) && !nullable ? { ...shown(output), type: 'object' } : shown(output);
}

function isOnlyObject(types: ReadonlySet<string>): boolean {
  return types.size === 1 && types.has('object');
}

/** A copy of a schema for a client, which checks values against it and knows none of Riser's own keywords. */
function shown(schema: Schema): JsonObject {
  const copy = asObject(JSON.parse(markDigits(writeWithDigits(maskSchema(schema)))) as Schema);
  for (const part of allSchemasIn(copy)) {
    // A model would send the mask as the value.
    if (part.default === MASK) delete part.default;
    if (!part['x-open-enum'] || !part.enum) continue;
    part.examples ??= part.enum;
    delete part.enum;
  }
  // Some clients refuse the whole list over one field whose schema is a boolean.
  const fields = (copy.properties ?? {}) as Record<string, Schema>;
  for (const [name, field] of Object.entries(fields)) fields[name] = asObject(field);
  return copy;
}

function asObject(schema: Schema): JsonObject {
  if (typeof schema !== 'boolean') return schema;
  return schema ? {} : { not: {} };
}

function wrapped(schema: JsonObject): JsonObject {
  for (const part of allSchemasIn(schema)) {
    if (typeof part.$ref === 'string') part.$ref = part.$ref.replace(/^#/, `#/properties/${WRAPPER}`);
  }
  const { $schema, ...inner } = schema;
  return { $schema, type: 'object', properties: { [WRAPPER]: inner }, required: [WRAPPER] };
}
