// A claim says that a service needs a file, and for what: `claims/<file's id>.<service>@<namespace>.<holder>`.
//
// Services may share a store, and each can read only its own runs. So each gives up only its own claims, and a file
// goes with the last. The file's id comes first, so that the claims on expired files are at the start of the folder.
import { hash } from 'node:crypto';
import { PLATFORM_SERVICE } from '../common/temporal-names.ts';
import { type KeyRange, readObject, type Store } from './store.ts';

const FORMAT = 1;
export const CLAIMS = 'claims';
const CLAIM_KEY = /^claims\/(\d{1,16}-[\da-f-]{36})\.([^/]+)\.(\w+)$/;

/** What a file is kept for: the runs of a workflow id, a standalone activity, or a stored value that names it. */
export interface Holder {
  readonly kind: 'workflow' | 'activity' | 'file';
  readonly id: string;
}

/** Holds only while it is renewed, as for a run in memory. */
export const BRIEF = 'brief';

/** Stands for runs that are too many to name, and holds for as long as Temporal retains a run. */
export const MANY = 'many';

export interface Claim {
  readonly key: string;
  readonly file: string;
  readonly isOwn: boolean;
  /** `BRIEF`, `MANY`, or a digest of the holder. */
  readonly tag: string;
  /** When it was last written, by the store's clock. */
  readonly at: number;
}

export function tagOf(holder: Holder | undefined): string {
  return holder ? hash('sha256', `${holder.kind} ${holder.id}`).slice(0, 24) : BRIEF;
}

/** One service's access to the claims in a store. They are not sealed: Temporal does not hide a run's id either. */
export class Claims {
  readonly #store: Store;
  readonly #service: string;
  readonly #namespace: () => string;

  constructor(plain: Store, service: string, namespace: () => string) {
    this.#store = plain;
    this.#service = asName(service, PLATFORM_SERVICE);
    this.#namespace = namespace;
  }

  /** Such as `shop@default`. */
  get owner(): string {
    return `${this.#service}@${asName(this.#namespace(), /^[\w.-]*$/)}`;
  }

  write(file: string, tag: string, holder?: Holder): Promise<void> {
    const content = JSON.stringify({ format: FORMAT, kind: holder?.kind, id: holder?.id });
    return this.#store.write(this.#keyOf(file, tag), Buffer.from(content));
  }

  remove(file: string, tag: string): Promise<void> {
    return this.#store.remove(this.#keyOf(file, tag));
  }

  /** Of every service. What a host of this one claimed while it had no Temporal is this one's too. */
  async *list(range?: KeyRange): AsyncGenerator<Claim> {
    const own = [this.owner, `${this.#service}@`];
    for await (const { key, modifiedAt: at } of this.#store.list(CLAIMS, range)) {
      const [, file, owner, tag] = CLAIM_KEY.exec(key) ?? [];
      if (file) yield { key, file, isOwn: own.includes(owner!), tag: tag!, at };
    }
  }

  /** Undefined if the claim is gone, is damaged, or is in a later format. */
  async holderOf({ key }: Claim): Promise<Holder | undefined> {
    const content = await readObject(this.#store, key);
    try {
      const { format, kind, id } = JSON.parse(String(content)) as Holder & { format: number };
      return format === FORMAT ? { kind, id } : undefined;
    } catch {
      return undefined;
    }
  }

  #keyOf(file: string, tag: string): string {
    return `${CLAIMS}/${file}.${this.owner}.${tag}`;
  }
}

/** Any other text may not do as a part of a file's name. */
function asName(text: string, allowed: RegExp): string {
  return allowed.test(text) && text.length <= 64 ? text : hash('sha256', text);
}
