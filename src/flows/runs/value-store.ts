import { fileIdsIn, type FileStore } from '../../store/files.ts';
import { itemsOf, type Metadata, type ValueRef } from '../interpreter/value-refs.ts';
import { Raw, textOf } from '../json.ts';
import type { Target } from '../plan.ts';
import { heldAs, inputFor, itemsIn, joinedJson, workOut } from './large-values.ts';

/** A larger value stays out of a history. */
const MAX_INLINE_BYTES = 256 * 1024;

/** A caller can write any number of ids into an event. The sweeper finds the rest in the run's history. */
const MAX_CLAIMS = 20;

/** Stores large values, and resolves the references that read them. */
export class ValueStore {
  readonly #files: FileStore;

  constructor(files: FileStore) {
    this.#files = files;
  }

  /** `isOwed` is for what an open run has made, as against the event of a new one. */
  async pack(value: unknown, isOwed = false): Promise<ValueRef> {
    const json = joinedJson(value);
    if (json.length <= MAX_INLINE_BYTES) return { value };
    const items = value instanceof Raw ? (await itemsIn(value, 0)).count : itemsOf(value)?.length;
    return { stored: await this.#files.write(json, isOwed), items };
  }

  /** Removes what was stored for a run that has not started. */
  async discard(variables: Readonly<Record<string, ValueRef>>): Promise<void> {
    for (const ref of Object.values(variables)) if ('stored' in ref) await this.#files.remove(ref.stored);
  }

  /** Gives the id of the piece. */
  keep(piece: Uint8Array): Promise<string> {
    return this.#files.write(piece, true);
  }

  /** Names a run in the claims on its files, so that a sweep finds it before Temporal lists it. */
  async claim(variables: Readonly<Record<string, ValueRef>>, run: string): Promise<void> {
    const ids = Object.values(variables).flatMap((ref) => fileIdsIn(textOf('value' in ref ? ref.value : ref)));
    for (const id of ids.slice(0, MAX_CLAIMS)) await this.#files.claim(id, run);
  }

  async open(ref: ValueRef): Promise<unknown> {
    if ('value' in ref) return ref.value;
    if ('stored' in ref && ref.item === undefined) return new Raw(await this.#files.read(ref.stored));
    return heldAs((await workOut(ref, this.#files)).json);
  }

  /** The value of a reference, which is stored if it is large itself. */
  async resolve(ref: ValueRef): Promise<ValueRef> {
    const { json, items } = await workOut(ref, this.#files);
    if (json.length <= MAX_INLINE_BYTES) return { value: new Raw(json) };
    return { stored: await this.#files.write(json, true), items };
  }

  inputFor(target: Target, ref: ValueRef, metadata: Metadata | undefined): ReturnType<typeof inputFor> {
    return inputFor(target, ref, metadata, this.#files);
  }
}
