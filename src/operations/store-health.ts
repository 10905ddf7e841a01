import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreProblem } from '../resources/listings.ts';
import type { Settings } from '../settings/settings.ts';
import { bucketOf } from '../settings/store.ts';
import type { FileStore } from '../store/files.ts';
import { HostMark } from '../store/mark.ts';
import { openPlace, storeAccessOf } from '../store/open.ts';
import type { StorageShortage } from '../store/space.ts';
import type { Logger } from '../telemetry/log.ts';

const CHECK_MS = { usual: 5000, failing: 2000 };
const ANSWER_WITHIN_MS = 8000;

const SHORTAGES: Readonly<Record<StorageShortage, string>> = {
  'uploads-full':
    'uploads and large bodies are being refused; raise --upload-quota, lower --keep-uploads, or enlarge the disk',
  full: "the store's disk is full, so files, large values and operators' commands are refused",
};

interface HealthParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly files: FileStore;
}

/** Knows whether the store can be used and has room, and logs each change. It tries the store by keeping the host's mark there. */
export class StoreHealth {
  readonly mark: HostMark;
  /** Resolves when the store has been tried once. */
  readonly tried: Promise<void>;
  readonly #parts: HealthParts;
  #onTried = (): void => {};
  #fault: string | undefined;
  #loggedShortage: StorageShortage | undefined;
  #checking: Promise<void> | undefined;

  constructor(parts: HealthParts) {
    this.#parts = parts;
    this.tried = new Promise((resolve) => (this.#onTried = resolve));
    this.mark = new HostMark(openPlace(parts.settings.store, storeAccessOf(parts.settings).env));
  }

  /** The gravest first. */
  get problems(): StoreProblem[] {
    const { shortage } = this.#parts.files.space;
    const problems: StoreProblem[] = shortage ? [{ kind: shortage, message: SHORTAGES[shortage] }] : [];
    if (this.#fault && shortage !== 'full') problems.unshift({ kind: 'unavailable', message: this.#fault });
    return problems;
  }

  async watch(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.check();
      this.#onTried();
      const ms = this.problems.length > 0 ? CHECK_MS.failing : CHECK_MS.usual;
      await sleep(ms, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  /** One at a time, since each request to a mount that hangs holds one of Node's few threads for files. */
  check(): Promise<void> {
    return (this.#checking ??= this.#check().finally(() => (this.#checking = undefined)));
  }

  async #check(): Promise<void> {
    const { settings, files, log } = this.#parts;
    const { store, stateDir, temporal } = settings;
    const late = setTimeout(() => this.#note(`the store ${store} does not answer`), ANSWER_WITHIN_MS).unref();
    try {
      // Such a host has no peers, and may well run from a read-only project.
      if (temporal !== false || store !== stateDir) await this.mark.keep(this.#fault !== undefined);
      this.#note(undefined);
    } catch (error) {
      this.#note((error as Error).message);
    }
    clearTimeout(late);
    await files.space.look();
    const { shortage } = files.space;
    if (shortage && shortage !== this.#loggedShortage) log.error({ store }, SHORTAGES[shortage]);
    this.#loggedShortage = shortage;
  }

  #note(reason: string | undefined): void {
    const { settings, log } = this.#parts;
    const { store, stateDir } = settings;
    const remedy = bucketOf(store)
      ? 'Check that the bucket exists, and the server and the keys in the AWS_* variables'
      : "Let the host's user write that folder, or give another with --store";
    const fault = reason && `${reason}. Files, large values and operators' commands fail until it works. ${remedy}.`;
    if (fault && !this.#fault) log[store === stateDir ? 'warn' : 'error']({ store }, '%s', fault);
    if (this.#fault && !fault) log.info({ store }, 'the store works again');
    this.#fault = fault;
  }
}
