import { hash, timingSafeEqual } from 'node:crypto';
import { type Failure, isFailure } from '../../envelope/failure.ts';
import type { ActivityCall } from '../../envelope/messages.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Core } from '../../host/core.ts';
import { messageType } from '../../host/platform/wire.ts';
import type { Served } from '../../host/registry.ts';
import type { Origin } from '../../plugins/runtime/protocol.ts';
import type { Exchange } from './exchange.ts';
import { statusOf } from './statuses.ts';

interface DirectCall extends Omit<ActivityCall, 'trace'> {
  attempt: number;
  key: string;
  trace: Record<string, string>;
}

const RunRequest = messageType('backplane.v1.RunRequest');
const RunResponse = messageType('backplane.v1.RunResponse');

const WRONG_SECRET: Failure = {
  code: 'unauthorized',
  message: 'send the internal secret, once, as bp-internal-secret',
};
const UNREADABLE: Failure = { code: 'bad-request', message: 'the request is not a RunRequest that holds a call' };
const CALLER_LEFT: Failure = { code: 'cancelled', message: 'the caller cancelled the call' };

/** `backplane.v1.ActivityService/Run`: one attempt in this host. */
export function runHandler(core: Core, secrets: readonly string[]): (exchange: Exchange) => void {
  const { dispatcher } = core;
  const prefix = `${core.context.settings.service}.`;
  const digests = secrets.map(digestOf);
  const resolve = (activity: string): Served | Failure =>
    activity.startsWith(prefix)
      ? dispatcher.resolve(activity.slice(prefix.length))
      : { code: 'unknown-activity', message: `the names of this host's activities start with "${prefix}"` };

  const run = (exchange: Exchange, call: DirectCall): void => {
    const served = resolve(call.activity);
    if ('code' in served) return exchange.fail(statusOf(served, call.activity));
    // A payload that is absent is read as an empty list.
    const input = call.payload.length > 0 ? call.payload : Buffer.alloc(0);
    const request = { input, timeoutMs: exchange.timeoutMs, origin: originOf(call) };
    const ticket = dispatcher.dispatch(served, request, (outcome) => {
      if (isFailure(outcome)) exchange.fail(statusOf(outcome, call.activity));
      else exchange.send(RunResponse.encode({ result: { payload: outcome } }).finish());
    });
    exchange.onLeft(() => ticket.cancel(CALLER_LEFT));
  };

  return (exchange) => {
    if (digests.length > 0 && !hasSecret(exchange, digests)) return exchange.fail(statusOf(WRONG_SECRET, ''));
    exchange.read((request) => {
      const call = callIn(request);
      if (call) run(exchange, call);
      else exchange.fail(statusOf(UNREADABLE, ''));
    });
  };
}

function callIn(request: Buffer): DirectCall | undefined {
  try {
    return (RunRequest.decode(request) as { call?: DirectCall }).call;
  } catch {
    return undefined;
  }
}

function originOf({ attempt, key, binding, step, metadata, trace }: DirectCall): Origin {
  return { attempt: Math.max(attempt, 1), key: key || undefined, binding, step, metadata, trace: traceOf(trace) };
}

/** Node joins the values of a repeated header, and so they match no secret. */
function hasSecret({ headers }: Exchange, digests: readonly Buffer[]): boolean {
  const given = headers['bp-internal-secret'];
  if (typeof given !== 'string') return false;
  const digest = digestOf(given);
  return digests.some((each) => timingSafeEqual(each, digest));
}

function digestOf(secret: string): Buffer {
  return hash('sha256', secret, 'buffer');
}
