import type { Client } from '@modelcontextprotocol/client';
import * as z from 'zod';
import type { Schema } from '../../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../../schema/digits.ts';
import { readSchema } from '../../schema/read.ts';
import { finalError } from '../relay/calls.ts';
import type { Offer, Relayed } from '../relay/catalogue.ts';
import { asAnswer, asRequest, FOREIGN } from '../relay/foreign-schemas.ts';
import { unmarkDigits } from './messages.ts';

const MAX_PAGES = 1000;

/** The library would refuse a whole page for one faulty tool. */
const PAGE = z.looseObject({ tools: z.array(z.looseObject({ name: z.string() })), nextCursor: z.string().nullish() });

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

interface Tool {
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly inputSchema?: unknown;
  readonly outputSchema?: unknown;
  readonly annotations?: { readonly readOnlyHint?: boolean; readonly idempotentHint?: boolean };
  readonly execution?: { readonly taskSupport?: string };
}

export interface ToolMapping {
  readonly isStructured: boolean;
  /** Kept only when it names arguments that must also go out as HTTP headers. */
  readonly inputSchema?: unknown;
}

export async function listTools(client: Client, signal: AbortSignal): Promise<Offer<ToolMapping>[]> {
  const tools = new Map<string, Tool>();
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const page = await client.request({ method: 'tools/list', params: { cursor } }, PAGE, { signal });
    for (const tool of parseWithDigits(unmarkDigits(JSON.stringify(page.tools))) as Tool[]) tools.set(tool.name, tool);
    cursor = page.nextCursor || undefined;
    if (cursor !== undefined) continue;
    const byName = [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
    return byName.map((tool) => ({ id: tool.name, titles: [tool.name], aliases: [], relay: () => relayed(tool) }));
  }
  throw finalError(`the list of tools has not ended after ${MAX_PAGES} pages`);
}

function relayed({
  title,
  description,
  inputSchema = { type: 'object' },
  outputSchema,
  annotations,
  execution,
}: Tool): Relayed<ToolMapping> {
  if (execution?.taskSupport === 'required') throw new Error('it runs only as an MCP task');
  const text = writeWithDigits(inputSchema);
  return {
    description: description ?? title,
    input: asRequest(readSchema(inputSchema, FOREIGN)),
    output: asAnswer(resultSchema(outputSchema)),
    isIdempotent: annotations?.readOnlyHint === true || annotations?.idempotentHint === true,
    plan: {
      isStructured: Boolean(outputSchema),
      ...(text.includes('"x-mcp-header"') && { inputSchema: JSON.parse(text) as unknown }),
    },
  };
}

/** A tool that gains an output schema gains a field, which breaks no caller. */
function resultSchema(outputSchema: unknown): Schema {
  const result = { type: 'object', required: ['content'], properties: { content: CONTENT } };
  if (!outputSchema) return result;
  const properties = { content: CONTENT, structuredContent: { $ref: 'riser:/output' } };
  const load = (uri: string): unknown => {
    if (uri === 'riser:/output') return outputSchema;
    throw new Error("only the tool's own schema can be referred to");
  };
  return readSchema({ ...result, required: ['content', 'structuredContent'], properties }, { ...FOREIGN, load });
}
