// Puts payloads that Temporal would refuse into the store, and reads them back.
//
// A reference goes only to a reader that is known to share the store: a worker on one of the service's queues, or a caller
// that has marked its request. And it is used only where the payload itself would not do, since hosts that have never
// needed a shared store may have none. The exceptions are flows, and runs whose history is filling up.
//
// A payload is sealed before it is stored, as the SDKs do it, and a reference is not sealed.
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ExternalStorage, Payload, PayloadCodec } from '@temporalio/common';
import type * as NonWorkflow from '@temporalio/common/internal/internal-non-workflow';
import { CallError } from '../../common/failure.ts';
import { badReference, isReference } from '../../envelope/references.ts';
import { SEALING_BYTES } from '../../envelope/seal.ts';
import type { FileStore, Holder } from '../../store/files.ts';
import { activityQueuesOf, flowQueueOf, serviceBehind } from '../names.ts';
import { DRIVER_NAME, externalStorageOf, type Storage, StoreDriver } from './driver.ts';
import type { Peers } from './peers.ts';
import { bytesIn, dataBytesOf, EARLY_BYTES, excessFailure, REFERENCE_BYTES } from './sizes.ts';

const sdk = createRequire(import.meta.url)('@temporalio/common/internal/internal-non-workflow') as typeof NonWorkflow;

/** The server counts some fields beside a payload, as in the marker of a local activity. */
const MARGIN_BYTES = 1024;

const PEERS_KEPT_MS = 2000;
const RETRY_MS = 500;

/** What a host has, and a command that only reads from Temporal lacks. */
export interface HostStorage extends Storage {
  /** The queue, if any, on which an activity is taken only by hosts that read the store. */
  readonly queueApart: (activity: string) => string | undefined;
}

export interface PayloadParts extends HostStorage {
  readonly service: string;
  readonly codec: PayloadCodec | undefined;
  /** The namespace's limit on the payloads of one input or result. */
  readonly limit: () => number;
  readonly askPeers: () => Promise<Peers>;
  /** The task queue of a workflow, if there is such a workflow. */
  readonly queueOfRun: (id: string) => Promise<string | undefined>;
  readonly closing: AbortSignal;
}

/** `needed`: Temporal would refuse the payloads. `wanted`: they go to the store if nothing speaks against it. */
export type Need = 'needed' | 'wanted';

export class LargePayloads {
  readonly service: string;
  readonly files: FileStore;
  readonly externalStorage: ExternalStorage;
  readonly queueOfRun: PayloadParts['queueOfRun'];
  readonly #parts: PayloadParts;
  readonly #driver: StoreDriver;
  #peers: { readonly at: number; readonly answer: Promise<Peers> } | undefined;

  constructor(parts: PayloadParts) {
    this.service = parts.service;
    this.files = parts.files;
    this.queueOfRun = parts.queueOfRun;
    this.#parts = parts;
    this.#driver = new StoreDriver(parts);
    this.externalStorage = externalStorageOf(this.#driver);
  }

  get limit(): number {
    return this.#parts.limit();
  }

  /** What the payloads of one input or result count for against the limit, once they are sealed. */
  bytesOf(payloads: readonly Payload[]): number {
    return bytesIn(payloads) + (this.#parts.codec ? SEALING_BYTES * payloads.length : 0);
  }

  /** For a reader that can take a reference. */
  needOf(payloads: readonly Payload[], isEarly = false): Need | undefined {
    const bytes = this.bytesOf(payloads);
    if (bytes > this.limit - MARGIN_BYTES) return 'needed';
    return isEarly && bytes >= EARLY_BYTES ? 'wanted' : undefined;
  }

  isOwnQueue(queue: string): boolean {
    return queue === this.service || serviceBehind(queue) === serviceBehind(flowQueueOf(this.service));
  }

  /** Asked only when there is something to store. */
  peers(): Promise<Peers> {
    if (!this.#peers || Date.now() - this.#peers.at > PEERS_KEPT_MS)
      this.#peers = { at: Date.now(), answer: this.#parts.askPeers().catch((): Peers => 'older-hosts') };
    return this.#peers.answer;
  }

  /** Whether a workflow on this queue may be given a reference. No other worker polls the queues beside the service's. */
  async reachesWorkflow(queue: string | undefined): Promise<boolean> {
    if (queue === undefined || !this.isOwnQueue(queue)) return false;
    return queue !== this.service || (await this.peers()) !== 'others';
  }

  /** The queue to use in place of `queue` for an activity that is given a reference. Undefined if it may not be given one. */
  async queueForReference(queue: string, activity: string): Promise<string | undefined> {
    if (!this.isOwnQueue(queue)) return undefined;
    // On the other queues the SDK runs the activities, and fails an attempt whose reference it cannot read.
    if (!activityQueuesOf(this.service).includes(queue)) return queue;
    return (await this.peers()) === 'hosts' ? queue : this.#parts.queueApart(activity);
  }

  /**
   * Replaces by references all but the smallest payloads. What is only `wanted` stays as it is beside other workers, and
   * when the store fails. `isOwed` is as for `FileStore.write`.
   */
  async store(
    payloads: readonly Payload[],
    need: Need,
    holder: Holder | undefined,
    isOwed: boolean,
  ): Promise<Payload[]> {
    if (need === 'wanted' && (await this.peers()) !== 'hosts') return [...payloads];
    const storing = payloads.map(async (each) =>
      bytesIn(each) > REFERENCE_BYTES ? this.#put(each, holder, isOwed) : each,
    );
    const stored = await Promise.all(storing).catch((error: unknown) => {
      if (need === 'needed') throw error;
      return [...payloads];
    });
    if (this.bytesOf(stored) <= this.limit) return stored;
    throw new CallError(excessFailure('the input', { bytes: dataBytesOf(payloads), limit: this.limit }));
  }

  /** As `store`, for what a handler has made. It sits out a fault of the store until the deadline. */
  async keep(result: Payload, need: Need, holder: Holder, deadline: number): Promise<Payload> {
    const { closing } = this.#parts;
    for (; ; await sleep(RETRY_MS)) {
      try {
        return (await this.store([result], need, holder, true))[0]!;
      } catch (error) {
        if (!(error instanceof CallError && error.retryable) || closing.aborted || Date.now() + RETRY_MS > deadline)
          throw error;
      }
    }
  }

  /** Gives the payload that a reference stands for, still sealed, and any other as it is. */
  async retrieve(payload: Payload): Promise<Payload> {
    if (!isReference(payload)) return payload;
    const reference = decoded(payload);
    if (!reference) return badReference('it is a reference that cannot be read');
    const driver = this.externalStorage.getDriver(reference.driverName)!;
    const [found] = await driver.retrieve({ limiter: { permit: (_, read) => read() } }, [reference]);
    return found!;
  }

  async #put(payload: Payload, holder: Holder | undefined, isOwed: boolean): Promise<Payload> {
    const { codec, files } = this.#parts;
    const [sealed = payload] = (await codec?.encode([payload])) ?? [];
    const { id, claim } = await this.#driver.write(sealed, holder, isOwed);
    if (payload.data) files.notice(payload.data, { kind: 'file', id });
    return sdk.encodeReferencePayload({ driverName: DRIVER_NAME, claim, sizeBytes: bytesIn(sealed) });
  }
}

function decoded(payload: Payload): ReturnType<typeof sdk.decodeReferencePayload> | undefined {
  try {
    return sdk.decodeReferencePayload(payload);
  } catch {
    return undefined;
  }
}
