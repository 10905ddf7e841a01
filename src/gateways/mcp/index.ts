// The plugin behind `uses: mcp`.
import { type CallToolResult, type Client, ProtocolError, SdkHttpError, type Tool } from '@modelcontextprotocol/client';
import {
  type Context,
  type DescribeContext,
  type Description,
  nonRetryable,
  type PluginContext,
} from '../../plugins/author/index.ts';
import { finalError, httpError, textOf, withPulse } from '../relay/calls.ts';
import { catalogue, type RelayMemo } from '../relay/catalogue.ts';
import type { McpConfig } from './config.ts';
import { type CallHeaders, markDigits, ON_STREAM_END, unmarkDigits } from './messages.ts';
import { Session } from './session.ts';
import { listTools, type ToolMapping } from './tools.ts';

type Memo = RelayMemo<ToolMapping>;

let session: Session;

export function setup(ctx: PluginContext<McpConfig>): void {
  session = new Session(ctx);
}

export async function describe(ctx: DescribeContext<McpConfig, Memo>): Promise<Description<Memo>> {
  const offers = await session.use((client) => listTools(client, ctx.signal));
  const { activities, skipped, plans } = catalogue(offers, ctx);
  return { activities, skipped, memo: { plans } };
}

export function handle(name: string, input: Uint8Array, ctx: Context<McpConfig, Memo>): Promise<string> {
  return callTool(session, ctx.memo.plans[name] as Memo['plans'][string], textOf(input), ctx);
}

export function teardown(): Promise<void> {
  return session.close();
}

/** JSON-RPC's parse error, invalid request, unknown method and invalid parameters. */
const FINAL_CODES: ReadonlySet<number> = new Set([-32_700, -32_600, -32_601, -32_602]);

/** The attempt's own deadline ends a call, so the library's must never come first. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** From the input's JSON text to the output's. The server's progress becomes the details of the heartbeats. */
export async function callTool(
  session: Session,
  plan: ToolMapping & { id: string },
  input: string,
  ctx: Context<McpConfig>,
): Promise<string> {
  let details: unknown[] = [];
  const heartbeat = (): void => ctx.heartbeat(...details);
  const onProgress = (progress: unknown): void => {
    details = [progress];
    heartbeat();
  };
  const answered = session.use((client) => send(client, plan, input, ctx, onProgress));
  const { content, structuredContent, isError } = await withPulse({ heartbeat }, answered).catch((error: unknown) => {
    throw sorted(error, plan.id);
  });
  if (!isError)
    return unmarkDigits(JSON.stringify({ content: contentOf(content, structuredContent, plan), structuredContent }));
  const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
  throw finalError(texts.join('\n') || `${plan.id} failed, and gave no reason`);
}

/** Without an output schema the contract has only `content`, so a value that is not repeated there is put there. */
function contentOf(content: readonly unknown[], value: unknown, { isStructured }: ToolMapping): readonly unknown[] {
  if (isStructured || value === undefined || content.length > 0) return content;
  return [{ type: 'text', text: unmarkDigits(JSON.stringify(value)) }];
}

function send(
  client: Client,
  { id: name, inputSchema = { type: 'object' } }: ToolMapping & { id: string },
  input: string,
  { info, signal }: Context<McpConfig>,
  onprogress: (progress: unknown) => void,
): Promise<CallToolResult> {
  const _meta = { ...info.trace, 'riser/idempotency-key': info.key, 'riser/deadline': info.deadline.toISOString() };
  const params = { name, arguments: JSON.parse(markDigits(input)) as Record<string, unknown>, _meta };
  return new Promise((resolve, reject) => {
    // An answer that came with the end of its stream is still on its way through the library's promises.
    const onEnd = (): unknown =>
      setImmediate(() => reject(new Error('the server closed the stream without an answer')));
    const headers: CallHeaders = { ...info.trace, [ON_STREAM_END]: onEnd };
    const options = {
      signal,
      onprogress,
      timeout: NO_TIMEOUT_MS,
      headers,
      // Without an output schema here, the library leaves the checking to the host.
      toolDefinition: { name, inputSchema } as Tool,
    };
    client.callTool(params, options).then(resolve, reject);
  });
}

function sorted(error: unknown, tool: string): unknown {
  if (error instanceof SdkHttpError) return httpError(tool, error.status, error.message, undefined);
  return error instanceof ProtocolError && FINAL_CODES.has(error.code) ? nonRetryable(error) : error;
}
