// Reads a server's list of tools, as activities. A fault in a tool costs no more of it than it must.
import type { Client } from '@modelcontextprotocol/client';
import { fieldOf, isObject, type JsonObject } from '../../common/json.ts';
import type { DescribeContext, Description } from '../../plugins/author/index.ts';
import type { Schema } from '../../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../../schema/digits.ts';
import { readSchema } from '../../schema/read.ts';
import { UPLOAD_SCHEMA } from '../../schema/upload.ts';
import { finalError, type RelayConfig } from '../relay/calls.ts';
import { type Candidate, catalogue, type Relayed, type RelayMemo } from '../relay/catalogue.ts';
import { asAnswer, asRequest, FOREIGN } from '../relay/foreign-schemas.ts';
import type { McpConfig } from './config.ts';
import { unmarkDigits } from './messages.ts';
import { resultOf } from './replies.ts';

const MAX_PAGES = 1000;

const ANY_OBJECT = { type: 'object' };
const HAS_SECRET = /"format":"password"/;
const REFERS_ELSEWHERE = /"\$ref":"(?!#)/;

const CONTENT = {
  description: 'Text, images, audio and resources, as MCP writes them.',
  type: 'array',
  items: {
    type: 'object',
    required: ['type'],
    properties: Object.fromEntries(
      ['type', 'text', 'data', 'mimeType', 'uri'].map((name) => [name, { type: 'string' }]),
    ),
    additionalProperties: true,
  },
};

const CONTENT_WITH_FILES = {
  ...CONTENT,
  items: { ...CONTENT.items, properties: { ...CONTENT.items.properties, file: UPLOAD_SCHEMA } },
};

export interface ToolMapping {
  readonly savesFiles?: boolean;
  readonly isStructured: boolean;
  /** Kept only when it names arguments that must also go out as HTTP headers. */
  readonly inputSchema?: unknown;
}

type Warn = (warning: string) => void;

/** The entries of every page, in the server's order. */
export async function listTools(client: Client, { config, signal }: DescribeContext<McpConfig>): Promise<unknown[]> {
  const pages: unknown[][] = [];
  const cursors = new Set<unknown>();
  for (let cursor: unknown; pages.length < MAX_PAGES; cursors.add(cursor)) {
    const params = { cursor: cursor as string | undefined };
    const page = resultOf(await client.request({ method: 'tools/list', params }, { signal }), config);
    const tools = Array.isArray(page) ? page : fieldOf(page, 'tools');
    // Go writes an empty list as null.
    if (!Array.isArray(tools) && tools !== null) throw new Error('the answer to tools/list has no list of tools');
    pages.push(parseWithDigits(unmarkDigits(JSON.stringify(tools ?? []))) as unknown[]);
    cursor = fieldOf(page, 'nextCursor');
    if (!cursor || cursors.has(cursor)) return pages.flat().map(withSchemasParsed);
  }
  throw finalError(`the list of tools has not ended after ${MAX_PAGES} pages`);
}

/** Some servers write a schema as JSON text, which no overlay could reach into. */
function withSchemasParsed(tool: unknown): unknown {
  if (!isObject(tool)) return tool;
  for (const key of ['inputSchema', 'outputSchema']) {
    try {
      if (typeof tool[key] === 'string') tool[key] = parseWithDigits(tool[key]);
    } catch {
      // It counts as no schema.
    }
  }
  return tool;
}

/** Of two tools with one name, the later counts. */
export function describeTools(
  tools: readonly unknown[],
  ctx: DescribeContext<RelayConfig, RelayMemo<ToolMapping>>,
  warn: Warn = () => {},
): Description<RelayMemo<ToolMapping>> {
  const candidates = new Map<string, Candidate<ToolMapping>>();
  for (const [index, tool] of tools.entries()) {
    const name = fieldOf(tool, 'name');
    const id = typeof name === 'string' ? name : `tools[${index}]`;
    candidates.set(id, { id, titles: [id], aliases: [], relay: (hasUploads) => relayed(tool, warn, hasUploads) });
  }
  const byName = [...candidates.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
  const { activities, skipped, plans } = catalogue(byName, ctx);
  return { activities, skipped, memo: { plans } };
}

function relayed(tool: unknown, warn: Warn, hasUploads = false): Relayed<ToolMapping> {
  if (!isObject(tool) || typeof tool.name !== 'string') throw new Error('it has no name');
  const { name, title, description, annotations, execution } = tool;
  if (fieldOf(execution, 'taskSupport') === 'required') throw new Error('it runs only as an MCP task');
  const untyped = (part: string, error: unknown): void => {
    warn(
      `the ${part} of ${name} cannot be read, and is not used until an overlay corrects it: ${(error as Error).message}`,
    );
  };
  const inputSchema = schemaIn(tool.inputSchema) ?? ANY_OBJECT;
  const outputSchema = schemaIn(tool.outputSchema);
  const text = writeWithDigits(inputSchema);
  return {
    description: [description, title].find((each) => typeof each === 'string'),
    input: inputOf(inputSchema, (error) => untyped('inputSchema', error)),
    output: outputOf(outputSchema, hasUploads ? CONTENT_WITH_FILES : CONTENT, (error) =>
      untyped('outputSchema', error),
    ),
    isIdempotent: ['readOnlyHint', 'idempotentHint'].some((hint) => fieldOf(annotations, hint) === true),
    plan: {
      isStructured: outputSchema !== undefined,
      savesFiles: hasUploads || undefined,
      ...(text.includes('"x-mcp-header"') && { inputSchema: JSON.parse(text) as unknown }),
    },
  };
}

/** Servers write `null` or `[]` for no schema. */
function schemaIn(written: unknown): JsonObject | true | undefined {
  return isObject(written) || written === true ? written : undefined;
}

function inputOf(schema: JsonObject | true, onUnread: (error: unknown) => void): Schema {
  try {
    const read = asRequest(readSchema(schema, FOREIGN));
    const types = [fieldOf(read, 'type') ?? 'object'].flat();
    // The protocol's arguments are an object, whatever the schema says.
    return types.includes('object') ? read : { ...(read as JsonObject), type: [...types, 'object'] };
  } catch (error) {
    // To serve these untyped would show a secret, or hide that a part of the schema is missing.
    const text = writeWithDigits(schema);
    if (HAS_SECRET.test(text) || REFERS_ELSEWHERE.test(text)) throw error;
    onUnread(error);
    return ANY_OBJECT;
  }
}

/** A tool that gains an output schema gains a field, which breaks no caller. */
function outputOf(
  schema: JsonObject | true | undefined,
  content: JsonObject,
  onUnread: (error: unknown) => void,
): Schema {
  const result = { type: 'object', required: ['content'], properties: { content } };
  if (!schema) return asAnswer(result);
  const properties = { content, structuredContent: { $ref: 'riser:/output' } };
  const load = (uri: string): unknown => {
    if (uri === 'riser:/output') return schema;
    throw new Error("only the tool's own schema can be referred to");
  };
  try {
    const required = ['content', 'structuredContent'];
    return asAnswer(readSchema({ ...result, required, properties }, { ...FOREIGN, load }));
  } catch (error) {
    onUnread(error);
    return outputOf(HAS_SECRET.test(writeWithDigits(schema)) ? { format: 'password' } : {}, content, onUnread);
  }
}
