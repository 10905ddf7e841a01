// Riser's driver for the `ExternalStorage` of Temporal's SDKs.
//
// An object is a payload's protobuf, as the codec has left it. A claim has the fields of Temporal's own S3 driver, so that
// driver can read one from a bucket. This one goes by the last part of the key alone, since a store can be moved.
import { subtle } from 'node:crypto';
import { createRequire } from 'node:module';
import type {
  ExternalStorage,
  Payload,
  StorageDriver,
  StorageDriverClaim,
  StorageDriverRetrieveContext,
  StorageDriverStoreContext,
} from '@temporalio/common';
import type * as Proto from '@temporalio/proto';
import { CallError } from '../../common/failure.ts';
import { MAX_PAYLOAD_BYTES } from '../../common/limits.ts';
import { badReference } from '../../envelope/references.ts';
import { bucketOf } from '../../settings/store.ts';
import type { FileStore, Holder } from '../../store/files.ts';
import { isStoredId } from '../../schema/upload.ts';
import { fileKeyOf } from '../../store/paths.ts';

const require = createRequire(import.meta.url);
const sdk = require('@temporalio/common') as typeof import('@temporalio/common');
const PayloadMessage = (require('@temporalio/proto') as typeof Proto).temporal.api.common.v1.Payload;

export const DRIVER_NAME = 'riser.store';

/** Riser's own messages hold a value as base64, or several values, as a retry of a flow holds all that is kept. */
export const MAX_STORED_BYTES = 16 * MAX_PAYLOAD_BYTES;

export interface Storage {
  readonly files: FileStore;
  /** As `Store.name`. */
  readonly name: string;
}

export class StoreDriver implements StorageDriver {
  readonly name = DRIVER_NAME;
  readonly type = DRIVER_NAME;
  readonly #storage: Storage;

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  store({ target, limiter }: StorageDriverStoreContext, payloads: Payload[]): Promise<StorageDriverClaim[]> {
    const holder = target?.id ? { kind: target.kind, id: target.id } : undefined;
    const write = async (payload: Payload): Promise<StorageDriverClaim> =>
      (await this.write(payload, holder, true)).claim;
    return Promise.all(payloads.map((payload) => limiter.permit(payload, () => write(payload))));
  }

  retrieve({ limiter }: StorageDriverRetrieveContext, claims: StorageDriverClaim[]): Promise<Payload[]> {
    return Promise.all(claims.map((claim) => limiter.permit(claim, () => this.#read(claim))));
  }

  /** `isOwed` is as for `FileStore.write`. */
  async write(
    payload: Payload,
    holder: Holder | undefined,
    isOwed: boolean,
  ): Promise<{ id: string; claim: StorageDriverClaim }> {
    const { files, name } = this.#storage;
    const bytes = PayloadMessage.encode(payload).finish();
    const [id, hashValue] = await Promise.all([files.writeSealed(bytes, isOwed, holder), digestOf(bytes)]);
    const { bucket, prefix = '' } = bucketOf(name) ?? {};
    const place = { ...(bucket && { bucket }), key: prefix + fileKeyOf(id) };
    return { id, claim: new sdk.StorageDriverClaim({ ...place, hashAlgorithm: 'sha256', hashValue }) };
  }

  async #read({ claimData: { key = '', hashValue } }: StorageDriverClaim): Promise<Payload> {
    const { files, name } = this.#storage;
    const id = idInKey(key);
    if (!isStoredId(id)) return badReference('it is a reference that no host has written');
    const object = await files.open(id);
    // A host with the right store may take the next attempt.
    if (!object) {
      const message = `the payload ${id} is not in the store ${name}: it has expired, or its host has another store`;
      throw new CallError({ code: 'storage-unavailable', message });
    }
    if (object.size <= 2 * MAX_STORED_BYTES) {
      const bytes = Buffer.concat((await object.content.toArray()) as Buffer[]);
      if ((await digestOf(bytes)) === hashValue) return PayloadMessage.decode(bytes);
    }
    object.content.destroy();
    return badReference(`it is a reference to ${id} in the store ${name}, which has another content`);
  }
}

/**
 * Has the SDK read references. It is given nothing to write: its selector sees one payload, and neither who will read it
 * nor what else is in the message. For a reference of another driver the SDK would fail the task for ever.
 */
export function externalStorageOf(driver: StoreDriver): ExternalStorage {
  const storage = new sdk.ExternalStorage({ drivers: [driver], payloadSizeThreshold: Number.MAX_SAFE_INTEGER });
  storage.getDriver = (name) => (name === driver.name ? driver : foreignDriver(name));
  return storage;
}

function foreignDriver(name: string): StorageDriver {
  const reason = `it is a reference of the storage driver ${JSON.stringify(name.slice(0, 100))}, which a host cannot read; send the value`;
  return {
    name,
    type: name,
    store: () => Promise.reject(new Error(reason)),
    retrieve: (_, claims) => Promise.resolve(claims.map(() => badReference(reason))),
  };
}

export function idInKey(key: string): string {
  return key.slice(key.lastIndexOf('/') + 1);
}

/** The payload that an object holds, still sealed. Undefined for any other kind of object. */
export function payloadIn(object: Uint8Array): Payload | undefined {
  try {
    const payload = PayloadMessage.decode(object);
    return payload.metadata.encoding && payload;
  } catch {
    return undefined;
  }
}

/** The work is done off the main thread. */
async function digestOf(bytes: Uint8Array): Promise<string> {
  return Buffer.from(await subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)).toString('hex');
}
