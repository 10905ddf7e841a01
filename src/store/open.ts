import type { Settings } from '../settings/settings.ts';
import { bucketOf } from '../settings/store.ts';
import { BucketStore } from './bucket.ts';
import { FolderStore } from './folder.ts';
import { SealedStore } from './sealed.ts';
import type { Store, StoredObject } from './store.ts';

/** A host's settings for its store, as plain data that a helper thread can be sent. */
export interface StoreAccess {
  readonly store: string;
  readonly stateDir: string;
  readonly env: Settings['env'];
  readonly keys: readonly Uint8Array[];
}

export function storeAccessOf({ store, stateDir, env, platform }: Settings): StoreAccess {
  const own = Object.entries(env).filter(([name]) => name.startsWith('AWS_'));
  return { store, stateDir, env: Object.fromEntries(own), keys: platform.sealing?.keys ?? [] };
}

/** Nothing is loaded, made or asked until the store is used. */
export function openStore({ store, stateDir, env, keys }: StoreAccess): SealedStore {
  const own = openPlace(store, env);
  return new SealedStore(store === stateDir ? own : withEarlier(own, new FolderStore(stateDir)), keys);
}

/** One folder or bucket as it is: nothing is sealed, and nothing is read from elsewhere. */
export function openPlace(name: string, env: Settings['env']): Store {
  const bucket = bucketOf(name);
  return bucket ? new BucketStore(name, bucket, env) : new FolderStore(name);
}

/** What a host stored before it was given a store is in its state folder, and is read there until it is moved. */
function withEarlier(store: Store, earlier: Store): Store {
  return {
    name: store.name,
    write: (key, content) => store.write(key, content),
    open: async (key, range) => (await store.open(key, range)) ?? earlier.open(key, range),
    stat: async (key) => (await store.stat(key)) ?? earlier.stat(key),
    async *list(folder, range) {
      const left = new Map<string, StoredObject>();
      for await (const object of earlier.list(folder, range)) left.set(object.key, object);
      for await (const object of store.list(folder, range)) {
        left.delete(object.key);
        yield object;
      }
      yield* left.values();
    },
    async remove(key) {
      await store.remove(key);
      if (await earlier.stat(key)) await earlier.remove(key);
    },
    removeUnfinished: (before) => store.removeUnfinished(before),
  };
}
