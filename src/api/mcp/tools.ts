import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/server';
import type { JsonObject } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { mapInTurns } from '../../common/turns.ts';
import { markDigits } from '../../gateways/mcp/messages.ts';
import type { Registry } from '../../host/registry.ts';
import type { Activity } from '../../plugins/plugin.ts';
import type { Schema } from '../../schema/contract.ts';
import { writeWithDigits } from '../../schema/digits.ts';
import { allSchemasIn } from '../../schema/keywords.ts';
import { modelOf } from '../../schema/model/model.ts';
import { maskSchema } from '../../schema/secrets.ts';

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

/** The tools of what a registry serves. Each is made once for a version of its activity. */
export class ToolList {
  readonly #registry: Registry;
  readonly #made = new WeakMap<Activity, ActivityTool>();
  #byName = new Map<string, ActivityTool>();
  #entries: Registry['entries'] | undefined;
  #announced: Tool[] | undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
  }

  get definitions(): Tool[] {
    return [...this.#current().values()].map(({ definition }) => definition);
  }

  /** Builds new tools without blocking the main thread, so that `definitions` and `find` have them cached. */
  async prepare(): Promise<void> {
    if (this.#entries !== this.#registry.entries)
      await mapInTurns(this.#registry.listed, ({ activity }) => this.#toolOf(activity));
  }

  find(name: string): ActivityTool | undefined {
    return this.#current().get(name);
  }

  /** Whether a client would now be given another list than at the last refresh. */
  async refresh(): Promise<boolean> {
    await this.prepare();
    const [before, now] = [this.#announced, this.definitions];
    this.#announced = now;
    if (before?.length !== now.length) return before !== undefined;
    return (await mapInTurns(now.entries(), ([index, tool]) => isDeepStrictEqual(tool, before[index]))).includes(false);
  }

  #toolOf(activity: Activity): ActivityTool {
    if (!this.#made.has(activity)) this.#made.set(activity, toolOf(activity));
    return this.#made.get(activity)!;
  }

  #current(): ReadonlyMap<string, ActivityTool> {
    if (this.#entries === this.#registry.entries) return this.#byName;
    this.#entries = this.#registry.entries;
    this.#byName = new Map();
    for (const { activity } of this.#registry.listed) {
      const tool = this.#toolOf(activity);
      this.#byName.set(tool.definition.name, tool);
    }
    return this.#byName;
  }
}

function toolOf({ name, description, contract: { input = true, output } }: Activity): ActivityTool {
  const { typed, types } = modelOf(input).root;
  const isWrapped = typed && !isOnlyObject(types);
  const inputSchema = (isWrapped ? wrapped(shown(input)) : { ...shown(input), type: 'object' }) as Tool['inputSchema'];
  const outputSchema = output === undefined ? undefined : outputSchemaOf(output);
  const definition = { name: toolNameOf(name), description, inputSchema, outputSchema };
  return { activity: name, definition, isWrapped };
}

/** No activity's name has a "_", so a shortened one clashes with none. */
function toolNameOf(activity: string): string {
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
