import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import type { Client } from '@temporalio/client';
import type { DataConverter, Payload } from '@temporalio/common';
import type { NativeConnectionOptions } from '@temporalio/worker';
import { CallError, type Failure, type FailureCode, FAILURES } from '../common/failure.ts';
import { GRPC_STATUS } from '../common/grpc.ts';
import { isReference } from '../envelope/references.ts';
import { SEALING_BYTES, SealingCodec } from '../envelope/seal.ts';
import { type Settings, temporalAccessOf } from '../settings/settings.ts';
import { instanceOf } from '../telemetry/log.ts';
import { clients, type GrpcError, isTooLarge, lazyConnection, targetOf } from './connection.ts';
import { exceededLimitIn, findIdLimit } from './find-id-limit.ts';
import { SEND_HEADERS } from './headers.ts';
import { DEFAULT_ID_LIMIT, describeLimit, fitId, type IdLimit } from './id-limit.ts';
import { forWorkflow, storingInterceptors } from './payloads/client.ts';
import { type HostStorage, LargePayloads } from './payloads/large-payloads.ts';
import { noticeIn } from './payloads/noticing.ts';
import { type Peers, peersAmong, type Poller } from './payloads/peers.ts';
import { MAX_MESSAGE_BYTES } from './payloads/sizes.ts';

// The parts of Temporal's SDK that a host needs in order to start are required, not imported: to import one of these
// CommonJS packages, Node first scans every file that it re-exports, which adds a fifth to a host's start.
const require = createRequire(import.meta.url);
export const common = require('@temporalio/common') as typeof import('@temporalio/common');

export const DATA_CONVERTER = {
  payloadConverterPath: fileURLToPath(new URL('../envelope/converter.js', import.meta.url)),
};

/** From `describeNamespace`. */
export interface Capabilities {
  readonly standaloneActivities: boolean;
  readonly payloadLimit: number;
}

interface NewRun {
  readonly workflowId: string;
  readonly workflowType: string;
  readonly taskQueue: string;
}

export const TASK_QUEUE_TYPES = { workflow: 1, activity: 2 } as const;

const DEFAULT_PAYLOAD_LIMIT = 2 * 1024 * 1024;
const ANSWER_WITHIN_MS = 15_000;

/** Any other status is a `temporal-error`. */
const FAILURE_OF_STATUS: Readonly<Record<number, FailureCode>> = {
  [GRPC_STATUS.CANCELLED]: 'temporal-unavailable',
  [GRPC_STATUS.INVALID_ARGUMENT]: 'bad-request',
  [GRPC_STATUS.DEADLINE_EXCEEDED]: 'temporal-unavailable',
  [GRPC_STATUS.NOT_FOUND]: 'not-found',
  [GRPC_STATUS.ALREADY_EXISTS]: 'conflict',
  [GRPC_STATUS.PERMISSION_DENIED]: 'forbidden',
  [GRPC_STATUS.FAILED_PRECONDITION]: 'conflict',
  [GRPC_STATUS.OUT_OF_RANGE]: 'bad-request',
  [GRPC_STATUS.UNIMPLEMENTED]: 'bad-request',
  [GRPC_STATUS.UNAVAILABLE]: 'temporal-unavailable',
  [GRPC_STATUS.UNAUTHENTICATED]: 'forbidden',
};

/** The Temporal that a host is set to use, and a client of it. Nothing connects until something is asked. */
export class TemporalServer {
  readonly address: string;
  readonly namespace: string;
  readonly identity: string;
  readonly connectionOptions: NativeConnectionOptions;
  readonly client: Client;
  /** Unset outside a host, where a reference is left as it is. */
  readonly large: LargePayloads | undefined;
  readonly #codec: SealingCodec | undefined;
  readonly #closing = new AbortController();
  #blobLimit = DEFAULT_PAYLOAD_LIMIT;
  #idLimit: IdLimit | undefined;

  constructor(settings: Settings, storage?: HostStorage) {
    const target = targetOf(temporalAccessOf(settings));
    this.address = target.options.address;
    this.namespace = target.namespace;
    this.identity = instanceOf(settings);
    // Compressing each poll and result costs more of the host's time than the call does.
    this.connectionOptions = { ...target.options, grpcCompression: { codec: 'none' } };
    setMaxListeners(0, this.#closing.signal);

    const { sealing } = settings.platform;
    this.#codec = sealing && new SealingCodec(sealing);
    this.large =
      storage &&
      new LargePayloads({
        ...storage,
        service: settings.service,
        codec: this.#codec,
        closing: this.closing,
        limit: () => this.#blobLimit,
        askPeers: () => this.#peersOn(settings.service),
        queueOfRun: (id) => this.#queueOfRun(id),
      });
    const interceptors = [SEND_HEADERS, ...(this.large ? [storingInterceptors(this.large)] : [])];
    const payloadCodecs = this.#codec ? [this.#codec] : [];
    this.client = new clients.Client({
      connection: lazyConnection(target),
      namespace: this.namespace,
      identity: this.identity,
      dataConverter: { ...DATA_CONVERTER, payloadCodecs, externalStorage: this.large?.externalStorage },
      interceptors: {
        activity: interceptors.flatMap(({ activity }) => activity),
        workflow: interceptors.flatMap(({ workflow }) => workflow),
      },
    });
  }

  /** Aborts on `close`. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** What every worker has in common with the client. */
  get workerOptions(): { namespace: string; identity: string; dataConverter: DataConverter } {
    const { namespace, identity, dataConverter } = this.client.options;
    return { namespace, identity, dataConverter };
  }

  /** The most that a payload may hold before it is sealed, as of the last `describe`. */
  get payloadLimit(): number {
    return this.#blobLimit - (this.#codec ? SEALING_BYTES : 0);
  }

  /** Known once `describe` has answered. */
  get idLimit(): IdLimit {
    return this.#idLimit ?? DEFAULT_ID_LIMIT;
  }

  /** For an id that holds users' text, and that nothing takes apart again. */
  fitId(id: string): string {
    return fitId(id, this.idLimit);
  }

  get isSealing(): boolean {
    return this.#codec !== undefined;
  }

  /** Applies the data converter's codec, for a request that is made without the SDK's help. */
  async seal(payloads: readonly Payload[]): Promise<Payload[]> {
    return this.#codec?.encode([...payloads]) ?? [...payloads];
  }

  /** As `seal`, for the arguments of a run that is started without the SDK's help. Large ones go to the store. */
  async sealArguments(args: readonly Payload[], run: NewRun, besideBytes = 0): Promise<Payload[]> {
    const { large } = this;
    if (large) noticeIn(large.files, args, { kind: 'workflow', id: run.workflowId });
    const isLarge = large && (large.needOf(args) !== undefined || large.bytesOf(args) + besideBytes > large.limit);
    return this.seal(isLarge ? await forWorkflow(large, args, 'needed', run.workflowId, run.taskQueue) : args);
  }

  /** Reads from the store what references stand for, and rejects with a `CallError` if it cannot. */
  async unseal(payloads: readonly Payload[]): Promise<Payload[]> {
    const { large } = this;
    const isStored = large && payloads.some(isReference);
    const given = isStored ? await Promise.all(payloads.map((each) => large.retrieve(each))) : [...payloads];
    return this.#codec?.decode(given) ?? given;
  }

  /** Runs requests that should be answered promptly. */
  ask<T>(requests: () => Promise<T>): Promise<T> {
    return this.until([], () => this.client.withDeadline(Date.now() + ANSWER_WITHIN_MS, requests));
  }

  /**
   * Runs requests that end when one of the signals aborts or `close` is called. The SDK leaves a listener on its
   * signal for every request, so it is given one that lasts no longer than they do.
   */
  async until<T>(signals: readonly (AbortSignal | undefined)[], requests: () => Promise<T>): Promise<T> {
    const own = new AbortController();
    const abort = (): void => own.abort();
    const sources = [this.closing, ...signals];
    setMaxListeners(0, own.signal);
    for (const source of sources) source?.throwIfAborted();
    for (const source of sources) source?.addEventListener('abort', abort);
    try {
      return await this.client.withAbortSignal(own.signal, requests);
    } finally {
      for (const source of sources) source?.removeEventListener('abort', abort);
    }
  }

  /** The failure for the error of a request. It is retryable only if the cause may be temporary. */
  failureOf(error: unknown): Failure {
    const own = callErrorIn(error);
    if (own) return { code: own.code, message: own.message, retryAfterMs: own.retryAfterMs };
    const cause = grpcCauseOf(error);
    const reason = reasonOf(error);
    if (!cause && this.closing.aborted) return { code: 'stopping', message: 'the host is stopping' };
    if (!cause) return { code: 'internal', message: `a request to Temporal failed in the host: ${reason}` };
    const limit = exceededLimitIn(cause, this.idLimit);
    if (limit) return { code: 'bad-request', message: `${describeLimit(limit)}, and refused a longer one: ${reason}` };
    const code = isTooLarge(cause) ? 'too-large' : (FAILURE_OF_STATUS[cause.code] ?? 'temporal-error');
    if (!FAILURES[code].retryable) return { code, message: `Temporal refused: ${reason}` };
    const trouble = cause.code === GRPC_STATUS.RESOURCE_EXHAUSTED ? 'is too busy' : 'failed';
    const state = code === 'temporal-unavailable' ? 'cannot be reached' : trouble;
    return { code, message: `Temporal at ${this.address} ${state}: ${reason}`, retryAfterMs: 1000 };
  }

  async describe(): Promise<Capabilities> {
    const { namespace } = this;
    const { namespaceInfo } = await this.ask(() => this.client.workflowService.describeNamespace({ namespace }));
    this.#idLimit ??= await this.ask(() => findIdLimit(this.client.workflowService));
    const blobLimit = namespaceInfo?.limits?.blobSizeLimitError?.toNumber() || DEFAULT_PAYLOAD_LIMIT;
    this.#blobLimit = Math.min(blobLimit, MAX_MESSAGE_BYTES);
    return {
      standaloneActivities: namespaceInfo?.capabilities?.standaloneActivities ?? false,
      payloadLimit: this.payloadLimit,
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.client.connection.close();
  }

  async #peersOn(service: string): Promise<Peers> {
    const { namespace, client } = this;
    const describe = (taskQueueType: number): Promise<{ pollers: Poller[] }> =>
      client.workflowService.describeTaskQueue({ namespace, taskQueue: { name: service }, taskQueueType });
    const [activities, workflows] = await this.ask(() =>
      Promise.all([describe(TASK_QUEUE_TYPES.activity), describe(TASK_QUEUE_TYPES.workflow)]),
    );
    return peersAmong(service, activities.pollers, workflows.pollers);
  }

  async #queueOfRun(workflowId: string): Promise<string | undefined> {
    const request = { namespace: this.namespace, execution: { workflowId } };
    try {
      const { executionConfig } = await this.ask(() => this.client.workflowService.describeWorkflowExecution(request));
      return executionConfig?.taskQueue?.name ?? undefined;
    } catch (error) {
      if (grpcCauseOf(error)?.code !== GRPC_STATUS.NOT_FOUND) throw error;
      return undefined;
    }
  }
}

/** The SDK wraps a fault of the store in errors of its own. */
function callErrorIn(error: unknown): CallError | undefined {
  return error instanceof CallError ? error : error instanceof Error ? callErrorIn(error.cause) : undefined;
}

/** The gRPC error behind one of the SDK's, if there is one. */
export function grpcCauseOf(error: unknown): GrpcError | undefined {
  if (clients.isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcCauseOf(error.cause) : undefined;
}

export function reasonOf(error: unknown): string {
  return grpcCauseOf(error)?.details ?? (callErrorIn(error) ?? (error as Error)).message;
}
