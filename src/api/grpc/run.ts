import { hash, timingSafeEqual } from 'node:crypto';
import type { handleUnaryCall, Metadata } from '@grpc/grpc-js';
import { type Failure, isFailure } from '../../envelope/failure.ts';
import type { ActivityCall } from '../../envelope/messages.ts';
import { traceOf } from '../../envelope/trace.ts';
import type { Core } from '../../host/core.ts';
import { messageType } from '../../host/platform/wire.ts';
import type { Served } from '../../host/registry.ts';
import type { Origin } from '../../plugins/runtime/protocol.ts';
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
export function runHandler(core: Core, secrets: readonly string[]): handleUnaryCall<Buffer, Uint8Array> {
  const { dispatcher } = core;
  const prefix = `${core.context.settings.service}.`;
  const digests = secrets.map(digestOf);
  const resolve = (activity: string): Served | Failure =>
    activity.startsWith(prefix)
      ? dispatcher.resolve(activity.slice(prefix.length))
      : { code: 'unknown-activity', message: `the names of this host's activities start with "${prefix}"` };

  return (exchange, respond) => {
    if (digests.length > 0 && !hasSecret(exchange.metadata, digests)) return respond(statusOf(WRONG_SECRET, ''));
    const call = callIn(exchange.request);
    if (!call) return respond(statusOf(UNREADABLE, ''));
    const served = resolve(call.activity);
    if ('code' in served) return respond(statusOf(served, call.activity));

    const timeLeft = Number(exchange.getDeadline()) - Date.now();
    const request = {
      input: call.payload.length > 0 ? call.payload : Buffer.alloc(0),
      timeoutMs: timeLeft === Infinity ? undefined : Math.max(timeLeft, 1),
      origin: originOf(call),
    };
    let isAnswered = false;
    const ticket = dispatcher.dispatch(served, request, (outcome) => {
      isAnswered = true;
      if (isFailure(outcome)) respond(statusOf(outcome, call.activity));
      else respond(null, RunResponse.encode({ result: { payload: outcome } }).finish());
    });
    exchange.on('cancelled', () => {
      if (!isAnswered) ticket.cancel(CALLER_LEFT);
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

function hasSecret(metadata: Metadata, digests: readonly Buffer[]): boolean {
  const [given, repeated] = metadata.get('bp-internal-secret');
  if (given === undefined || repeated !== undefined) return false;
  const digest = digestOf(given);
  return digests.some((each) => timingSafeEqual(each, digest));
}

function digestOf(secret: string | Buffer): Buffer {
  return hash('sha256', secret, 'buffer');
}
