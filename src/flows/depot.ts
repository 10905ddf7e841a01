import { lazy } from '../schema/memo.ts';
import { evaluate } from './cel/evaluate.ts';
import { fileIdsIn, type FileStore } from './files.ts';
import { itemsOf, type Parcel } from './interpreter/parcels.ts';
import { jsonOf, parseValue, Raw, textOf } from './json.ts';

/** A larger value stays out of a history. */
const MAX_INLINE_BYTES = 256 * 1024;

/** The items of a loop all read one file, so the last few stay parsed for a moment. */
const KEPT = { files: 4, ms: 10_000 };

/** A caller can write any number of ids into an event. The sweeper finds the rest in the run's history. */
const MAX_CLAIMS = 20;

interface Loaded {
  readonly value: Raw;
  readonly items: () => readonly unknown[] | undefined;
}

/** A host's side of parcels: it stores large values, and works out the recipes that read them. */
export class Depot {
  readonly #files: FileStore;
  readonly #loaded = new Map<string, Promise<Loaded>>();

  constructor(files: FileStore) {
    this.#files = files;
  }

  async pack(value: unknown): Promise<Parcel> {
    const json = jsonOf(value);
    if (Buffer.byteLength(json) <= MAX_INLINE_BYTES) return { value };
    return { stored: await this.#files.write(json), items: itemsOf(value)?.length };
  }

  /** Gives the id of the piece. */
  keep(piece: Uint8Array): Promise<string> {
    return this.#files.write(piece);
  }

  /** Names a run in the claims on its files, so that a sweep finds it before Temporal lists it. */
  async claim(variables: Readonly<Record<string, Parcel>>, run: string): Promise<void> {
    const ids = Object.values(variables).flatMap((parcel) =>
      fileIdsIn(textOf('value' in parcel ? parcel.value : parcel)),
    );
    for (const id of ids.slice(0, MAX_CLAIMS)) await this.#files.claim(id, run);
  }

  async open(parcel: Parcel): Promise<unknown> {
    if ('value' in parcel) return parcel.value;
    if ('pieces' in parcel) {
      const pieces = await Promise.all(parcel.pieces.map((id) => this.#files.read(id)));
      return this.open(parseValue(Buffer.concat(pieces).toString()) as Parcel);
    }
    if ('list' in parcel) {
      const items: unknown[] = [];
      for (const item of parcel.list) items.push(await this.open(item));
      return items;
    }
    if ('tree' in parcel) {
      const variables = new Map<string, unknown>();
      for (const [name, variable] of parcel.variables) variables.set(name, await this.open(variable));
      return evaluate(parcel.tree, variables);
    }
    const { value, items } = await this.#load(parcel.stored);
    return parcel.item === undefined ? value : items()?.[parcel.item];
  }

  #load(id: string): Promise<Loaded> {
    const known = this.#loaded.get(id);
    if (known) return known;
    const loaded = this.#files.read(id).then((bytes) => {
      const value = new Raw(bytes);
      return { value, items: lazy(() => itemsOf(value)) };
    });
    const forget = (): boolean => this.#loaded.delete(id);
    loaded.then(() => setTimeout(forget, KEPT.ms).unref(), forget);
    if (this.#loaded.size >= KEPT.files) this.#loaded.delete(this.#loaded.keys().next().value!);
    this.#loaded.set(id, loaded);
    return loaded;
  }
}
