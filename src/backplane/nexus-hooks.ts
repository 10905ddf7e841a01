import type { HookBinder } from '../host/hooks.ts';
import type { Temporal } from '../host/temporal.ts';
import { hookQueueOf } from '../temporal/names.ts';

/** Sends every hook to the platform, which knows whether it is bound. Undefined without Temporal. */
export async function platformBinder(temporal: Temporal, service: string): Promise<HookBinder | undefined> {
  const link = await temporal.linked;
  if (!link) return undefined;
  const taskQueue = hookQueueOf(service);
  const route: HookBinder['route'] = async ({ hook, input, timeoutMs, metadata, trace }) => {
    const call = {
      hook: `${service}.${hook}`,
      instance: link.server.identity,
      payload: Buffer.from(input).toString('base64'),
      trace,
      deadline: `${(timeoutMs / 1000).toFixed(3)}s`,
      // An older platform lacks this field, and refuses a key that it does not know.
      metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
    };
    return { workflowType: 'backplane.CallHook.v1', taskQueue, argument: JSON.stringify(call) };
  };
  const code = await link.ownBundle();
  await link.sideWorkers.set('hooks', { taskQueue, workflowBundle: { code }, maxCachedWorkflows: 500 });
  return { route };
}
