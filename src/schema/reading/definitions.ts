import { pointerKeys } from '../pointer.ts';
import type { Place } from './references.ts';

/** Gives each target of a `$ref` a name in the one `$defs` of the result. */
export class Definitions {
  /** Grows while it is being iterated, as converting one target finds the next. */
  readonly places = new Map<string, Place>();
  readonly #refs = new Map<string, string>();

  constructor(root: Place) {
    this.#refs.set(keyOf(root), '#');
  }

  refTo(target: Place): string {
    const known = this.#refs.get(keyOf(target));
    if (known !== undefined) return known;
    const stem = nameOf(target);
    let name = stem;
    for (let count = 2; this.places.has(name); count++) name = `${stem}${count}`;
    this.places.set(name, target);
    this.#refs.set(keyOf(target), `#/$defs/${name}`);
    return `#/$defs/${name}`;
  }
}

function keyOf({ uri = '', pointer }: Place): string {
  return `${uri}#${pointer}`;
}

/** The last key of its pointer, or its file's name: never a folder, which differs from machine to machine. */
function nameOf({ uri = '', pointer }: Place): string {
  const file = uri.slice(uri.lastIndexOf('/') + 1).replace(/(\.schema)?\.(json|ya?ml)$/, '');
  const name = (pointerKeys(pointer).at(-1) ?? file).replace(/[^\w.-]+/g, '_');
  return name === '' || name === '__proto__' ? 'schema' : name;
}
