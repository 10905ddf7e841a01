// Makes `@temporalio/activity` work in a plugin's thread. Every copy of that package finds the current activity in one
// global storage, so the thread supplies that storage, and makes a call's `Context` when it is first asked for.
import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';
import type { Context, Info } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { ActivityCancellationDetails, LoadedDataConverter, Logger, LogLevel } from '@temporalio/common';
import type { Failure } from '../../../common/failure.ts';
import { lazy } from '../../../common/memo.ts';
import { ACTIVITY_STORAGE, activityContextWith } from '../../../temporal/sdk-activities.ts';
import type { Log } from '../../author/context.ts';
import type { Program } from '../protocol.ts';
import type { CurrentCall, RunningCall } from './call.ts';

const require = createRequire(import.meta.url);

/** What a call's `Context` has that depends on how its payloads are converted. */
export interface Conversions {
  readonly heartbeat: (details: unknown) => void;
  readonly heartbeatDetails: unknown;
  readonly client: () => Client;
}

export const sdk = lazy(() => require('@temporalio/common') as typeof import('@temporalio/common'));

export function supplyActivityContexts(program: Program, currentCall: CurrentCall): void {
  const client = clientFor(program);
  const contextOf = (call: RunningCall): Context =>
    (call.activityContext ??= lazy(() => activityContextOf(call, jsonConversions(call, client))))();
  const storage = new (class extends AsyncLocalStorage<Context> {
    override getStore(): Context | undefined {
      const call = currentCall.getStore();
      return super.getStore() ?? (call && contextOf(call));
    }
  })();
  Object.defineProperty(globalThis, ACTIVITY_STORAGE, {
    get(): unknown {
      currentCall.isNeeded = true;
      return storage;
    },
  });
}

/** Heartbeats are those of `ctx`, whose first argument is the details. */
export function jsonConversions(call: RunningCall, client: () => Client): Conversions {
  const heartbeat = (details: unknown): void => call.heartbeat(details === undefined ? [] : [details]);
  return { heartbeat, heartbeatDetails: call.context.heartbeatDetails[0], client };
}

/** The client of `getClient()`. It connects from this thread, with the host's settings, when it is first used. */
export function clientFor({ temporal }: Pick<Program, 'temporal'>, converter?: LoadedDataConverter): () => Client {
  return lazy(() => {
    if (!temporal) throw new Error('this host has no Temporal, so there is no client');
    const { clients, lazyConnection, targetOf } =
      require('../../../temporal/connection.js') as typeof import('../../../temporal/connection.ts');
    const { SealingCodec } = require('../../../envelope/seal.js') as typeof import('../../../envelope/seal.ts');
    const target = targetOf(temporal);
    const payloadCodecs = [
      ...(converter?.payloadCodecs ?? []),
      ...(temporal.sealing ? [new SealingCodec(temporal.sealing)] : []),
    ];
    const dataConverter = { ...converter, payloadCodecs };
    return new clients.Client({ connection: lazyConnection(target), namespace: target.namespace, dataConverter });
  });
}

export function activityContextOf(call: RunningCall, { heartbeat, heartbeatDetails, client }: Conversions): Context {
  const { ActivityCancellationDetails, CancelledFailure, noopMetricMeter } = sdk();
  const controller = new AbortController();
  const cancellation: { details?: ActivityCancellationDetails } = {};
  const cancelled = new Promise<never>((_, reject) => {
    call.onAbort(() => {
      const { reason, details } = cancellationOf(call.aborted!.failure);
      cancellation.details = new ActivityCancellationDetails(details);
      controller.abort(new CancelledFailure(reason));
      reject(controller.signal.reason as Error);
    });
  });
  cancelled.catch(() => {});
  const info = { ...infoOf(call), heartbeatDetails };
  const log = loggerOf(() => call.context.log);
  const { signal } = controller;
  return activityContextWith({ info, cancelled, signal, heartbeat, client, log, meter: noopMetricMeter, cancellation });
}

function cancellationOf({ code, cancellation }: Failure): NonNullable<Failure['cancellation']> {
  if (cancellation) return cancellation;
  if (code === 'deadline') return { reason: 'TIMED_OUT', details: { timedOut: true } };
  if (code === 'stopping') return { reason: 'WORKER_SHUTDOWN', details: { workerShutdown: true } };
  return { reason: 'CANCELLED', details: { cancelRequested: true } };
}

/** A call that Temporal did not bring looks like a standalone activity with no token. */
export function infoOf({ origin, context, codec, scope }: RunningCall): Info {
  if (origin?.task) {
    const info = JSON.parse(origin.task) as Info;
    return { ...info, taskToken: Buffer.from(info.base64TaskToken, 'base64') };
  }
  const { key, attempt, deadline } = context.info;
  const namespace = scope.program.temporal?.namespace ?? 'default';
  const now = Date.now();
  return {
    taskToken: new Uint8Array(),
    base64TaskToken: '',
    activityId: key,
    activityType: codec.activity,
    activityNamespace: namespace,
    namespace,
    taskQueue: scope.program.service,
    attempt,
    isLocal: false,
    inWorkflow: false,
    scheduledTimestampMs: now,
    currentAttemptScheduledTimestampMs: now,
    scheduleToCloseTimeoutMs: 0,
    startToCloseTimeoutMs: deadline.getTime() - now,
    heartbeatDetails: undefined,
  };
}

function loggerOf(own: () => Log): Logger {
  const log = (level: LogLevel, message: string, meta?: object): void =>
    own()[level === 'TRACE' ? 'debug' : (level.toLowerCase() as Lowercase<typeof level>)](message, meta);
  const at = (level: LogLevel) => (message: string, meta?: object) => log(level, message, meta);
  return { log, trace: at('TRACE'), debug: at('DEBUG'), info: at('INFO'), warn: at('WARN'), error: at('ERROR') };
}
