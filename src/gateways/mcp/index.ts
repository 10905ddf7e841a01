// The plugin behind `uses: mcp`.
import type { Context, DescribeContext, Description, PluginContext } from '../../plugins/author/index.ts';
import { textOf } from '../relay/calls.ts';
import { catalogue, type RelayMemo } from '../relay/catalogue.ts';
import { callTool } from './call.ts';
import type { McpConfig } from './config.ts';
import { Session } from './session.ts';
import { listTools, type Plan } from './tools.ts';

type Memo = RelayMemo<Plan>;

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
