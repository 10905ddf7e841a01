// Which places of a payload are secret: those that the host would mask, and those that it has shown masked.
import { mapMembers } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { childPointer, pointerKeys, valueAt } from '../../common/pointer.ts';
import { isMask } from '../../resources/schedules.ts';
import type { Schema } from '../../schema/contract.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { viewsOf } from '../../schema/model/views.ts';
import { replaceAt } from '../../schema/secret-fields.ts';
import { holdsSecret, isSecretAt, memberNodes, replaceSecrets } from '../../schema/secrets.ts';
import { Shape } from './shape.ts';

/** One place of a payload. */
export class Secrecy {
  /** It is marked, or lies below a place that is. */
  readonly isSecret: boolean;
  readonly #views: readonly SchemaNode[];
  readonly #stored: unknown;

  private constructor(nodes: SchemaNode[], value: unknown, stored: unknown, isBelowSecret: boolean) {
    this.#views = viewsOf(nodes, value);
    this.#stored = stored;
    this.isSecret = isBelowSecret || isMask(stored) || isSecretAt(nodes, this.#views);
  }

  /** `stored` is an earlier payload as the host shows it. The host masks what any revision has called a secret. */
  static of(schema: Schema | undefined, value: unknown, stored?: unknown): Secrecy {
    return new Secrecy([Shape.of(schema).node], value, stored, false);
  }

  /** The place of a field or an item, which holds `value`. */
  at(key: string | number, value: unknown): Secrecy {
    const stored = valueAt(this.#stored, childPointer('', key));
    return new Secrecy(memberNodes(this.#views, key), value, stored, this.isSecret);
  }

  /** The same place, known to be secret whatever the schema says. */
  asSecret(): Secrecy {
    return new Secrecy([], undefined, undefined, true);
  }

  /** Whether a value here can have a secret anywhere in it. */
  get mayHoldSecrets(): boolean {
    return this.isSecret || this.#views.some(holdsSecret);
  }
}

/** A payload for the screen, where others may be looking. `stored` is as for `Secrecy.of`. */
export function masked(
  schema: Schema | undefined,
  value: unknown,
  stored?: unknown,
  mask: (secret: unknown) => string = () => MASK,
): unknown {
  const marked = replaceSecrets([Shape.of(schema).node], value, mask);
  return maskPointers(stored).reduce((shown, pointer) => replaceAt(shown, pointerKeys(pointer), mask), marked);
}

/** Where a payload has masks that stand for stored secrets. */
export function maskPointers(value: unknown): string[] {
  const pointers: string[] = [];
  replaceMasks(value, (_mask, pointer) => pointers.push(pointer));
  return pointers;
}

/** A copy in which each mask that stands for a stored secret is replaced. */
export function replaceMasks(
  value: unknown,
  replace: (mask: string, pointer: string) => unknown,
  pointer = '',
): unknown {
  if (isMask(value)) return replace(value, pointer);
  return mapMembers(value, (inner, key) => replaceMasks(inner, replace, childPointer(pointer, key)));
}
