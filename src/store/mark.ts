import { randomBytes } from 'node:crypto';
import type { Store } from './store.ts';

const MARKS = 'hosts';

/** Only a write shows that a store which can be read has become full or read-only. */
const RENEW_MS = 60_000;

/** A mark outlives its host, so that one who has just heard of the host still finds it. */
const KEPT_MS = 3_600_000;

/**
 * An empty object that one process keeps in its store. Whoever finds it has that store, under whatever name. An id of
 * the store itself would not do: a copy of a folder has it too, and two hosts could each give a new store their own.
 */
export class HostMark {
  readonly id = randomBytes(12).toString('hex');
  readonly #store: Store;
  #writtenAt: number | undefined;
  #tidiedAt = 0;

  constructor(store: Store) {
    this.#store = store;
  }

  get isWritten(): boolean {
    return this.#writtenAt !== undefined;
  }

  /** Writes the mark if it is missing or old, and with `always` in any case. Rejects if the store cannot be used. */
  async keep(always: boolean): Promise<void> {
    const isDue = Date.now() - (this.#writtenAt ?? 0) > RENEW_MS;
    if (!always && !isDue && (await this.finds(this.id))) return;
    await this.#store.write(keyOf(this.id), new Uint8Array());
    this.#writtenAt = Date.now();
    if (Date.now() - this.#tidiedAt < KEPT_MS) return;
    this.#tidiedAt = Date.now();
    // Old marks do no harm until the next try.
    void this.#removeOld().catch(() => {});
  }

  async finds(id: string): Promise<boolean> {
    return (await this.#store.stat(keyOf(id))) !== undefined;
  }

  async #removeOld(): Promise<void> {
    const now = (await this.#store.stat(keyOf(this.id)))?.modifiedAt ?? 0;
    for await (const { key, modifiedAt } of this.#store.list(MARKS))
      if (/\/[\da-f]{24}$/.test(key) && modifiedAt < now - KEPT_MS) await this.#store.remove(key);
  }
}

function keyOf(id: string): string {
  return `${MARKS}/${id}`;
}
