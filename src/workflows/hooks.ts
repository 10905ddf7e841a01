// The stages of a hook call, which are the same for a handler and for a workflow (host-steps.ts).
import { randomUUID } from 'node:crypto';
import { type Failure, isFailure, type Outcome } from '../common/failure.ts';
import { likelyMeant } from '../common/nearest.ts';
import { plainPayload } from '../envelope/payloads.ts';
import type { HookBinder, HookCall, HookRoute } from '../host/hooks.ts';
import type { Registry } from '../host/registry.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Descriptor, Hook } from '../plugins/plugin.ts';
import type { HookRequest } from '../plugins/threads/protocol.ts';
import type { Settings } from '../settings/settings.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { withTrace } from '../temporal/headers.ts';
import { idPart } from '../temporal/names.ts';
import { decodeAndRefine } from './decode.ts';

export interface HookParts {
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly registry: Registry;
  readonly temporal: Temporal;
  /** Asked in order for what is bound to a hook. */
  readonly hookBinders: () => readonly HookBinder[];
}

const UNBOUND = Buffer.from('{}');

/** Finds a hook by the name that the plugin's code uses, which has no prefix. */
export function findHook({ name: plugin, hooks }: Descriptor, name: string): Hook | Failure {
  const hook = hooks.find(({ handler }) => handler === name);
  if (hook) return hook;
  const handlers = hooks.map(({ handler }) => handler);
  const meant = likelyMeant(name, handlers);
  const remedy = meant ? `did you mean ${meant}?` : 'declare it under "hooks"';
  return { code: 'unknown-hook', message: `the plugin "${plugin}" has no such hook; ${remedy}` };
}

export async function checkCall(
  parts: HookParts,
  hook: Hook,
  options: Pick<HookRequest, 'timeoutMs' | 'metadata' | 'trace' | 'calledBy'>,
  given: Uint8Array,
): Promise<HookCall | Failure> {
  const input = await decodeAndRefine(parts.registry, hook, 'input', given);
  if (isFailure(input)) return { ...input, message: `the input breaks its contract: ${input.message}` };
  return {
    hook: hook.name,
    input,
    timeoutMs: options.timeoutMs ?? hook.startToCloseMs,
    metadata: options.metadata ?? {},
    trace: options.trace,
    calledBy: options.calledBy,
  };
}

/** The first route that a binder gives. An outcome in it has been decoded by the hook's contract already. */
export async function routeCall(parts: HookParts, hook: Hook, call: HookCall): Promise<HookRoute> {
  for (const binder of parts.hookBinders()) {
    const route = await binder.route(call);
    if (route) return 'outcome' in route ? { outcome: await checkOutcome(parts, hook, route.outcome) } : route;
  }
  if (!hook.required) return { outcome: UNBOUND };
  return { outcome: { code: 'no-binding', message: 'it is required, and nothing is bound to it' } };
}

export async function checkOutcome(
  parts: HookParts,
  hook: Hook,
  outcome: Outcome,
  quotesIntegers?: boolean,
): Promise<Outcome> {
  if (isFailure(outcome)) return outcome;
  const output = await decodeAndRefine(parts.registry, hook, 'output', outcome, { quotesIntegers });
  // The platform answers an optional hook that is not bound with `{}`, whatever its contract requires.
  return isFailure(output) && !hook.required && UNBOUND.equals(outcome) ? outcome : output;
}

/** How the ids of the workflows that answer a hook begin. */
export function idPrefixOf(service: string, hook: Hook): string {
  return `hook/${idPart(service)}/${idPart(hook.name)}/`;
}

/** Answers `ctx.callHook`. `signal` aborts when the handler's attempt ends; a workflow that has started goes on. */
export async function callHookForHandler(
  parts: HookParts,
  plugin: Descriptor,
  request: HookRequest,
  signal: AbortSignal,
): Promise<Outcome> {
  const hook = findHook(plugin, request.hook);
  if ('code' in hook) return hook;
  const startedAt = performance.now();
  const outcome = await callHook(parts, hook, request, signal);
  const { ok, error } = parts.metrics.ofHook(hook.name);
  (isFailure(outcome) ? error : ok).record((performance.now() - startedAt) / 1000);
  return outcome;
}

async function callHook(parts: HookParts, hook: Hook, request: HookRequest, signal: AbortSignal): Promise<Outcome> {
  const call = await checkCall(parts, hook, request, Buffer.from(request.input));
  if ('code' in call) return call;

  for (const binder of parts.hookBinders()) {
    const outcome = await binder.answer?.(call, signal);
    if (outcome) return checkOutcome(parts, hook, outcome);
  }
  const route = await routeCall(parts, hook, call);
  if ('outcome' in route) return route.outcome;

  const outcome = await parts.temporal.runWorkflow(
    route.workflowType,
    {
      taskQueue: route.taskQueue,
      args: [withTrace(plainPayload(route.argument), call.trace)],
      workflowId: parts.temporal.fitId(idPrefixOf(parts.settings.service, hook) + (request.key ?? randomUUID())),
      workflowExecutionTimeout: call.timeoutMs,
    },
    signal,
  );
  const hasBindingFailed =
    isFailure(outcome) &&
    !['no-binding', 'deadline', 'temporal-unavailable', 'temporal-error', 'stopping'].includes(outcome.code);
  return hasBindingFailed
    ? { code: 'hook-failed', message: outcome.message }
    : checkOutcome(parts, hook, outcome, route.quotesIntegers);
}
