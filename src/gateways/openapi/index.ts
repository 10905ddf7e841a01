// The plugin behind `uses: openapi`.
import type { Context, DescribeContext, Description } from '../../plugins/author/index.ts';
import { textOf, withPulse } from '../relay/calls.ts';
import type { OpenApiConfig } from './config.ts';
import type { Memo, Plan } from './plan.ts';
import { Route } from './route.ts';
import { Source } from './source.ts';

export { closeConnections as teardown } from './exchange.ts';

const routes = new WeakMap<Plan, Route>();

/** A document whose bytes are the same as last time is not even parsed. */
export async function describe(
  ctx: DescribeContext<OpenApiConfig, Memo>,
): Promise<Description<Memo> | { unchanged: true }> {
  const source = new Source(ctx);
  if (ctx.etag !== undefined && ctx.etag === (await source.etag(ctx.memo?.files ?? []))) return { unchanged: true };
  const { learn } = await import('./learn.ts');
  return learn(source, ctx);
}

export function handle(name: string, input: Uint8Array, ctx: Context<OpenApiConfig, Memo>): Promise<string> {
  const plan = ctx.memo.plans[name] as Plan;
  let route = routes.get(plan);
  if (!route) routes.set(plan, (route = new Route(plan, ctx.memo, ctx.config)));
  return withPulse(ctx, route.call(textOf(input), ctx));
}
