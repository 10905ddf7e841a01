import { randomUUID } from 'node:crypto';
import { isFailure, type Outcome } from '../../envelope/failure.ts';
import { plainPayload } from '../../envelope/payloads.ts';
import type { Core } from '../../host/core.ts';
import { withTrace } from '../../host/temporal/trace-header.ts';
import type { Descriptor, Hook } from '../../plugins/plugin.ts';
import type { HookRequest } from '../../plugins/runtime/protocol.ts';
import { checkCall, checkOutcome, findHook, idPrefixOf, routeCall } from './hook-calls.ts';

/** Answers `ctx.callHook`. `signal` aborts when the handler's attempt ends; a workflow that has started goes on. */
export async function callHookForHandler(
  core: Core,
  plugin: Descriptor,
  request: HookRequest,
  signal: AbortSignal,
): Promise<Outcome> {
  const hook = findHook(plugin, request.hook);
  if ('code' in hook) return hook;
  const startedAt = performance.now();
  const outcome = await callHook(core, hook, request, signal);
  const { ok, error } = core.context.metrics.ofHook(hook.name);
  (isFailure(outcome) ? error : ok).record((performance.now() - startedAt) / 1000);
  return outcome;
}

async function callHook(core: Core, hook: Hook, request: HookRequest, signal: AbortSignal): Promise<Outcome> {
  const call = await checkCall(hook, request, Buffer.from(request.input));
  if ('code' in call) return call;

  for (const binder of core.hookBinders) {
    const outcome = await binder.answer?.(call, signal);
    if (outcome) return checkOutcome(hook, outcome);
  }
  const route = await routeCall(hook, call, core.hookBinders);
  if ('outcome' in route) return route.outcome;

  const outcome = await core.runWorkflow(
    route.workflowType,
    {
      taskQueue: route.taskQueue,
      args: [withTrace(plainPayload(route.argument), call.trace)],
      workflowId: idPrefixOf(core.context.settings.service, hook) + (request.key ?? randomUUID()),
      workflowExecutionTimeout: call.timeoutMs,
    },
    signal,
  );
  const hasBindingFailed =
    isFailure(outcome) &&
    !['no-binding', 'deadline', 'temporal-unavailable', 'temporal-error', 'stopping'].includes(outcome.code);
  return hasBindingFailed ? { code: 'hook-failed', message: outcome.message } : checkOutcome(hook, outcome);
}
