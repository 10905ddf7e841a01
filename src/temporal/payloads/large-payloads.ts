// Puts payloads that Temporal would refuse into the store, and reads them back.
//
// A reference goes only to a reader that is known to share the store: a worker on one of the service's queues, or a caller
// that has marked its request. And it is used only where the payload itself would not do, since hosts that have never
// needed a shared store may have none. The exceptions are flows, and runs whose history is filling up.
//
// A payload is sealed before it is stored, as the SDKs do it, and a reference is not sealed.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ExternalStorage, Payload, PayloadCodec } from '@temporalio/common';
import { CallError } from '../../common/failure.ts';
import { inTurns } from '../../common/turns.ts';
import { badReference, isReference } from '../../envelope/references.ts';
import { SEALING_BYTES } from '../../envelope/seal.ts';
import { search } from '../../store/file-ids.ts';
import type { FileStore, Holder } from '../../store/files.ts';
import { flowQueueOf, serviceBehind } from '../names.ts';
import { readReference, writeReference } from '../sdk-references.ts';
import { DRIVER_NAME, externalStorageOf, idInKey, type Storage, StoreDriver } from './driver.ts';
import type { Peers } from './peers.ts';
import { bytesIn, dataBytesOf, EARLY_BYTES, excessFailure, REFERENCE_BYTES } from './sizes.ts';

/** The server counts some fields beside a payload, as in the marker of a local activity. */
const MARGIN_BYTES = 1024;

/** Set in the claim of a payload that holds the ids of files, so that a sweep need read no other. */
const NAMES_FILES = 'namesFiles';

const PEERS_KEPT_MS = 2000;
const RETRY_MS = 500;

/** What a host has, and a command that only reads from Temporal lacks. */
export interface HostStorage extends Storage {
  /** A lane, if the host serves the activity. Only hosts that read the store poll those. */
  readonly laneOf: (activity: string) => string | undefined;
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
      this.#peers = { at: Date.now(), answer: this.#parts.askPeers().catch((): Peers => 'mixed') };
    return this.#peers.answer;
  }

  /** Whether a workflow on this queue may be given a reference. No other worker polls the queues beside the service's. */
  async reachesWorkflow(queue: string | undefined): Promise<boolean> {
    if (queue === undefined || !this.isOwnQueue(queue)) return false;
    return queue !== this.service || (await this.peers()) !== 'others';
  }

  /**
   * The queue to use in place of `queue` for an activity that is given a reference, or undefined if it may not be given one.
   * A host of 0.1.0 would take the reference for the input itself, and may join the service's queue at any time.
   */
  async queueForReference(queue: string, activity: string): Promise<string | undefined> {
    if (queue !== this.service) return this.isOwnQueue(queue) ? queue : undefined;
    return this.#parts.laneOf(activity) ?? ((await this.peers()) === 'hosts' ? queue : undefined);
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

  /** Removes what `store` has written, for references that nothing has been given. A sweep removes what this cannot. */
  async discard(references: readonly Payload[], holder: Holder): Promise<void> {
    const ids = references.map((each) => idInKey(readReference(each)!.claimData.key!));
    await Promise.allSettled(ids.map((id) => this.files.remove(id, holder)));
  }

  /** Gives the payload that a reference stands for, still sealed, and any other as it is. */
  async retrieve(payload: Payload): Promise<Payload> {
    if (!isReference(payload)) return payload;
    const reference = readReference(payload);
    if (!reference) return badReference('it is a reference that cannot be read');
    const driver = this.externalStorage.getDriver(reference.driverName)!;
    const [found] = await driver.retrieve({ limiter: { permit: (_, read) => read() } }, [reference]);
    return found!;
  }

  async #put(payload: Payload, holder: Holder | undefined, isOwed: boolean): Promise<Payload> {
    const { codec, files } = this.#parts;
    const [sealed = payload] = (await codec?.encode([payload])) ?? [];
    const { id, claim } = await this.#driver.write(sealed, holder, isOwed);
    const { data } = payload;
    const hasIds = data && (await inTurns(search(data))).size > 0;
    if (hasIds) files.notice(data, { kind: 'file', id }, true);
    return writeReference(
      DRIVER_NAME,
      { ...claim.claimData, ...(hasIds && { [NAMES_FILES]: 'true' }) },
      bytesIn(sealed),
    );
  }
}

export function namesFiles(payload: Payload): boolean {
  return isReference(payload) && readReference(payload)?.claimData[NAMES_FILES] !== undefined;
}
