// The plugin behind `uses: mcp`.
import { type CallToolResult, type Client, ProtocolError, SdkHttpError, type Tool } from '@modelcontextprotocol/client';
import * as z from 'zod';
import { MAX_TIMER_MS } from '../../common/timers.ts';
import {
  type Context,
  type DescribeContext,
  type Description,
  nonRetryable,
  type PluginContext,
  type Skipped,
} from '../../plugins/author/index.ts';
import type { Schema } from '../../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../../schema/digits.ts';
import { readSchema } from '../../schema/read.ts';
import { finalError, type RelayConfig, textOf, withHeartbeats } from '../relay/calls.ts';
import { type Candidate, catalogue, type Relayed, type RelayMemo } from '../relay/catalogue.ts';
import { httpFailure } from '../relay/failures.ts';
import { asAnswer, asRequest, FOREIGN } from '../relay/foreign-schemas.ts';
import { type CallHeaders, markDigits, ON_STREAM_END, unmarkDigits } from './messages.ts';
import { type McpConfig, Session } from './session.ts';

/** JSON-RPC's parse error, invalid request, unknown method and invalid parameters. */
const FINAL_CODES: ReadonlySet<number> = new Set([-32_700, -32_600, -32_601, -32_602]);

const MAX_PAGES = 1000;

/** Looser than the library's schema, which refuses a whole page for one faulty tool. */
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

/** A tool as a server lists it. */
interface ListedTool {
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly inputSchema?: unknown;
  readonly outputSchema?: unknown;
  readonly annotations?: { readonly readOnlyHint?: boolean; readonly idempotentHint?: boolean };
  readonly execution?: { readonly taskSupport?: string };
}

interface ToolMapping {
  readonly isStructured: boolean;
  /** Kept only when it names arguments that must also go out as HTTP headers. */
  readonly inputSchema?: unknown;
}

type Memo = RelayMemo<ToolMapping>;

let session: Session;

export function setup(ctx: PluginContext<McpConfig>): void {
  session = new Session(ctx);
}

export async function describe(ctx: DescribeContext<McpConfig, Memo>): Promise<Description<Memo>> {
  const listed = await tools(ctx);
  const description = describeTools(listed.tools, ctx);
  return { ...description, skipped: [...description.skipped!, ...listed.skipped] };
}

/** The server's tools, with the overlays applied. The host asks for them by this name, to suggest an overlay. */
export async function tools(ctx: DescribeContext<McpConfig>): Promise<{ tools: ListedTool[]; skipped: Skipped[] }> {
  const listed = { tools: await session.use((client) => listTools(client, ctx.signal)) };
  if (ctx.config.overlay === undefined) return { ...listed, skipped: [] };
  const overlays = new (await import('../relay/overlay.ts')).Overlays(ctx);
  const overlaid = PAGE.safeParse(overlays.apply(listed));
  if (!overlaid.success) throw finalError('the overlays must leave "tools" a list of objects that each have a "name"');
  return { tools: overlaid.data.tools, skipped: overlays.skipped };
}

export function describeTools(
  listed: readonly ListedTool[],
  ctx: DescribeContext<RelayConfig, Memo>,
): Description<Memo> {
  const candidates = listed.map((tool): Candidate<ToolMapping> => {
    return { id: tool.name, titles: [tool.name], aliases: [], relay: () => relayed(tool) };
  });
  const { activities, skipped, plans } = catalogue(candidates, ctx);
  return { activities, skipped, memo: { plans } };
}

/** Calls a tool. The server's progress becomes the details of the heartbeats. */
export async function handle(name: string, input: Uint8Array, ctx: Context<McpConfig, Memo>): Promise<string> {
  const plan = ctx.memo.plans[name] as Memo['plans'][string];
  const json = textOf(input);
  let details: unknown[] = [];
  const heartbeat = (): void => ctx.heartbeat(...details);
  const onProgress = (progress: unknown): void => {
    details = [progress];
    heartbeat();
  };
  const answered = session
    .use((client) => callTool(client, plan, json, ctx, onProgress))
    .catch((error: unknown) => Promise.reject(classifyError(error, plan.id)));
  const { content, structuredContent, isError } = await withHeartbeats({ heartbeat }, answered);
  if (!isError)
    return unmarkDigits(JSON.stringify({ content: contentOf(content, structuredContent, plan), structuredContent }));
  const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
  throw finalError(texts.join('\n') || `${plan.id} failed, and gave no reason`);
}

export function teardown(): Promise<void> {
  return session.close();
}

async function listTools(client: Client, signal: AbortSignal): Promise<ListedTool[]> {
  const byName = new Map<string, ListedTool>();
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const page = await client.request({ method: 'tools/list', params: { cursor } }, PAGE, { signal });
    for (const tool of parseWithDigits(unmarkDigits(JSON.stringify(page.tools))) as ListedTool[])
      byName.set(tool.name, tool);
    cursor = page.nextCursor || undefined;
    if (cursor !== undefined) continue;
    return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }
  throw finalError(`the list of tools has not ended after ${MAX_PAGES} pages`);
}

function relayed(tool: ListedTool): Relayed<ToolMapping> {
  const { title, description, inputSchema = { type: 'object' }, outputSchema, annotations, execution } = tool;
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

/** Without an output schema the contract has only `content`, so a value that is not repeated there is put there. */
function contentOf(content: readonly unknown[], value: unknown, { isStructured }: ToolMapping): readonly unknown[] {
  if (isStructured || value === undefined || content.length > 0) return content;
  return [{ type: 'text', text: unmarkDigits(JSON.stringify(value)) }];
}

function callTool(
  client: Client,
  { id: name, inputSchema = { type: 'object' } }: ToolMapping & { id: string },
  input: string,
  { info, signal }: Context<McpConfig>,
  onprogress: (progress: unknown) => void,
): Promise<CallToolResult> {
  const _meta = { ...info.trace, 'riser/idempotency-key': info.key, 'riser/deadline': info.deadline.toISOString() };
  const params = { name, arguments: JSON.parse(markDigits(input)) as Record<string, unknown>, _meta };
  return new Promise((resolve, reject) => {
    // An answer in the stream's last chunk reaches `resolve` only after some of the library's microtasks.
    const onEnd = (): unknown =>
      setImmediate(() => reject(new Error('the server closed the stream without an answer')));
    const headers: CallHeaders = { ...info.trace, [ON_STREAM_END]: onEnd };
    const options = {
      signal,
      onprogress,
      // The attempt's own deadline ends a call, so the library's must never come first.
      timeout: MAX_TIMER_MS,
      headers,
      // Without an output schema here, the library leaves the checking to the host.
      toolDefinition: { name, inputSchema } as Tool,
    };
    client.callTool(params, options).then(resolve, reject);
  });
}

function classifyError(error: unknown, tool: string): unknown {
  if (error instanceof SdkHttpError) return httpFailure(tool, { status: error.status, body: error.message });
  return error instanceof ProtocolError && FINAL_CODES.has(error.code) ? nonRetryable(error) : error;
}
