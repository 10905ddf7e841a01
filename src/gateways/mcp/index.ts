// The plugin behind `uses: mcp`.
import type { Client, Tool } from '@modelcontextprotocol/client';
import { fieldOf } from '../../common/json.ts';
import { redact } from '../../common/masking.ts';
import { MAX_TIMER_MS } from '../../common/timers.ts';
import type { Context, DescribeContext, Description, PluginContext, Skipped } from '../../plugins/author/index.ts';
import { finalError, textOf, withHeartbeats } from '../relay/calls.ts';
import type { RelayMemo } from '../relay/catalogue.ts';
import { untilAccepted } from '../relay/refusals.ts';
import type { McpConfig } from './config.ts';
import { callErrorOf } from './errors.ts';
import { saveBlobs } from './files.ts';
import { type CallHeaders, markDigits, ON_STREAM_END } from './messages.ts';
import { resultOf } from './replies.ts';
import { outputOf, type ToolPlan } from './result.ts';
import { Session } from './session.ts';
import { describeTools, listTools, type ToolMapping } from './tools.ts';

type Memo = RelayMemo<ToolMapping>;

let session: Session;

/** The tools are listed every few minutes, and a fault is logged once. */
const warnings = new Set<string>();

export function setup(ctx: PluginContext<McpConfig>): void {
  session = new Session(ctx);
}

export async function describe(ctx: DescribeContext<McpConfig, Memo>): Promise<Description<Memo>> {
  const listed = await tools(ctx);
  const description = describeTools(listed.tools, ctx, (warning) => {
    if (!warnings.has(warning)) ctx.log.warn(warning);
    warnings.add(warning);
  });
  return { ...description, skipped: [...description.skipped!, ...listed.skipped] };
}

/** The server's tools, with the overlays applied. The host asks for them by this name, to suggest an overlay. */
export async function tools(ctx: DescribeContext<McpConfig>): Promise<{ tools: unknown[]; skipped: Skipped[] }> {
  const listed = { tools: await session.use((client) => listTools(client, ctx), withoutTokens) };
  if (ctx.config.overlay === undefined) return { ...listed, skipped: [] };
  const overlays = new (await import('../relay/overlay.ts')).Overlays(ctx);
  const overlaid = fieldOf(overlays.apply(listed), 'tools');
  if (!Array.isArray(overlaid)) throw finalError('the overlays must leave "tools" a list');
  return { tools: overlaid, skipped: overlays.skipped };
}

/** Calls a tool. The server's progress becomes the details of the heartbeats. */
export async function handle(name: string, input: Uint8Array, ctx: Context<McpConfig, Memo>): Promise<string> {
  const plan = ctx.memo.plans[name] as ToolPlan;
  const json = textOf(input);
  let details: unknown[] = [];
  const heartbeat = (): void => ctx.heartbeat(...details);
  const onProgress = (progress: unknown): void => {
    details = [progress];
    heartbeat();
  };
  const answered = untilAccepted(ctx, plan, () =>
    session.use(
      (client) => callTool(client, plan, json, ctx, onProgress),
      (error) => callErrorOf(error, plan.id, session.secrets),
    ),
  );
  const result = await withHeartbeats({ heartbeat }, answered);
  if (plan.savesFiles) await withHeartbeats({ heartbeat }, saveBlobs(result));
  return outputOf(result, plan, session.secrets);
}

export function teardown(): Promise<void> {
  return session.close();
}

function callTool(
  client: Client,
  { id: name, inputSchema = { type: 'object' } }: ToolPlan,
  input: string,
  { info, signal, config }: Context<McpConfig>,
  onprogress: (progress: unknown) => void,
): Promise<unknown> {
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
    client
      .callTool(params, options)
      .then((given) => resolve(resultOf(given, config)))
      .catch(reject);
  });
}

/** The host masks the config's secrets, but not the tokens that are made from them. */
function withoutTokens(error: unknown): unknown {
  const { message } = error as Error;
  const masked = redact(message, session.secrets);
  return masked === message ? error : new Error(masked);
}
