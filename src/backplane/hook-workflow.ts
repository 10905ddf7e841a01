// Runs in Temporal's sandbox, where every value is a payload. Only a workflow can call a Nexus operation.
import {
  ApplicationFailure,
  createNexusServiceClient,
  isCancellation,
  type Payload,
  TimeoutFailure,
} from '@temporalio/workflow';
import { operation, service } from 'nexus-rpc';
import type { FailureCode } from '../common/failure.ts';
import { HOOK_FAILED, HOOK_TIMEOUT, NO_BINDING } from '../plugins/author/hooks.ts';

const DEFAULT_DEADLINE = '30s';

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** Takes a `HookCall` as JSON. A plain argument is answered with the plain output, and an envelope with a `HookResult`. */
async function callHook(argument: Payload): Promise<Payload> {
  const call = jsonIn<{ hook: string; deadline?: string }>(argument);
  const [endpoint = '', name = ''] = call.hook.split('.');
  const hooks = service(`${endpoint}.Hooks`, { hook: operation<Payload, Payload>({ name }) });
  const metadata = { encoding: encoder.encode('json/protobuf'), messageType: encoder.encode('backplane.v1.HookCall') };
  const scheduleToCloseTimeout = Math.round(Number.parseFloat(call.deadline ?? DEFAULT_DEADLINE) * 1000);
  const result = await createNexusServiceClient({ endpoint, service: hooks })
    .executeOperation('hook', { metadata, data: argument.data }, { scheduleToCloseTimeout })
    .catch(fail);
  return decoder.decode(argument.metadata?.encoding) === 'json/plain' ? plain(outputIn(result)) : result;
}

export { callHook as 'backplane.CallHook.v1' };

function outputIn(result: Payload | undefined): Uint8Array {
  try {
    const binary = atob(jsonIn<{ payload?: string }>(result).payload ?? '') || '{}';
    return Uint8Array.from(binary, (character) => character.charCodeAt(0));
  } catch {
    return fail(new Error("the platform's answer is not a HookResult in JSON"));
  }
}

/** Temporal and Nexus each wrap the platform's own failure. */
function fail(error: Error): never {
  if (isCancellation(error)) throw error;
  const chain = [error];
  for (const { cause } of chain) if (cause instanceof Error) chain.push(cause);
  const has = (type: string): boolean => chain.some((each) => each instanceof ApplicationFailure && each.type === type);
  const isLate = has(HOOK_TIMEOUT) || error.cause instanceof TimeoutFailure;
  const otherwise: [string, FailureCode] = isLate ? [HOOK_TIMEOUT, 'deadline'] : [HOOK_FAILED, 'hook-failed'];
  const [type, code] = has(NO_BINDING) ? [NO_BINDING, 'no-binding'] : otherwise;
  const { message } = chain.find((each) => each instanceof ApplicationFailure) ?? chain.at(-1) ?? error;
  const details = [plain(encoder.encode(JSON.stringify({ code })))];
  throw ApplicationFailure.create({ message, type, details, nonRetryable: true });
}

function jsonIn<Value>(payload: Payload | undefined): Value {
  return JSON.parse(decoder.decode(payload?.data ?? undefined) || '{}') as Value;
}

function plain(data: Uint8Array): Payload {
  return { metadata: { encoding: encoder.encode('json/plain') }, data };
}
