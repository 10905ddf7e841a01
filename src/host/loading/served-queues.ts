import { isDeepStrictEqual } from 'node:util';
import { CacheFolder } from '../../plugins/build/cache.ts';
import type { Settings } from '../../settings/settings.ts';

/** A Temporal and a namespace. */
interface Namespace {
  readonly address: string;
  readonly namespace: string;
}

interface ServedQueue extends Namespace {
  readonly service: string;
  /** What the project no longer offers there, and nothing was found to call. */
  readonly unused: readonly string[];
}

/** Where each service of a project was last served from this state folder, for commands that run with no host. */
export class ServedQueues {
  readonly #cache: CacheFolder<ServedQueue[]>;
  readonly #key: string;
  readonly #service: string;

  constructor({ cacheDir, dir, service }: Settings) {
    this.#cache = new CacheFolder(cacheDir);
    this.#key = `queues of ${dir}`;
    this.#service = service;
  }

  all(): ServedQueue[] {
    return this.#cache.read(this.#key) ?? [];
  }

  unusedOn({ address, namespace }: Namespace): readonly string[] {
    const own = this.all().find(({ service }) => service === this.#service);
    return own?.address === address && own.namespace === namespace ? own.unused : [];
  }

  keep({ address, namespace }: Namespace, unused: readonly string[]): void {
    const before = this.all();
    const own = { service: this.#service, address, namespace, unused };
    if (before.some((queue) => isDeepStrictEqual(queue, own))) return;
    this.#cache.write(this.#key, [...before.filter(({ service }) => service !== own.service), own]);
  }
}
