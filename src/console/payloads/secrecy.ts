// Which places of a payload are secret. Where the schema leaves a doubt, as in a union without a tag, they are.
import { childPointer, valueAt } from '../../common/pointer.ts';
import { isMask, MASK } from '../../resources/schedules.ts';
import { fieldOf, type Fields, hasFields } from '../api/json.ts';
import { Shape, targetOf } from './shape.ts';
import { contradicts } from './values.ts';

/** One place of a payload. */
export class Secrecy {
  /** It is marked, or lies below a place that is. */
  readonly isSecret: boolean;
  readonly #root: unknown;
  readonly #stored: unknown;
  readonly #parts: Fields[];

  private constructor(schemas: unknown[], root: unknown, value: unknown, stored: unknown, isBelowSecret: boolean) {
    this.#root = root;
    this.#stored = stored;
    this.#parts = reachedFrom(schemas, (part) => besides(part, root, value));
    this.isSecret = isBelowSecret || isMask(stored) || this.#parts.some(isMarked);
  }

  /** `stored` is an earlier payload as the host shows it. The host masks what any revision has called a secret. */
  static of(schema: unknown, value: unknown, stored?: unknown): Secrecy {
    return new Secrecy([schema], schema, value, stored, false);
  }

  /** The place of a field or an item, which holds `value`. */
  at(key: string | number, value: unknown): Secrecy {
    const schemas = this.#parts.flatMap((part) =>
      typeof key === 'number'
        ? itemSchemas(part, key)
        : namesOf(key, this.#parts).flatMap((name) => fieldSchemas(part, name)),
    );
    return new Secrecy(schemas, this.#root, value, valueAt(this.#stored, childPointer('', key)), this.isSecret);
  }

  /** The same place, known to be secret whatever the schema says. */
  asSecret(): Secrecy {
    return new Secrecy([], this.#root, undefined, undefined, true);
  }

  /** Whether a value here can have a secret anywhere in it. */
  get mayHoldSecrets(): boolean {
    const inner = (part: Fields): unknown[] => [...besides(part, this.#root, undefined), ...below(part)];
    return this.isSecret || reachedFrom(this.#parts, inner).some(isMarked);
  }

  /** The value that is here, for the screen, where others may be looking. */
  masked(value: unknown, mask: (secret: unknown) => string = () => MASK): unknown {
    if (value === undefined || value === null) return value;
    if (this.isSecret) return mask(value);
    if (Array.isArray(value)) return value.map((item, index) => this.at(index, item).masked(item, mask));
    if (!hasFields(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, inner]) => [key, this.at(key, inner).masked(inner, mask)]),
    );
  }
}

/** A copy in which each mask that stands for a stored secret is replaced. */
export function replaceMasks(
  value: unknown,
  replace: (mask: string, pointer: string) => unknown,
  pointer = '',
): unknown {
  if (isMask(value)) return replace(value, pointer);
  const at = (key: string | number, inner: unknown): unknown =>
    replaceMasks(inner, replace, childPointer(pointer, key));
  if (Array.isArray(value)) return value.map((item, index) => at(index, item));
  if (!hasFields(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, at(key, inner)]));
}

function isMarked(part: Fields): boolean {
  return part['x-secret'] === true || part.writeOnly === true;
}

function reachedFrom(schemas: unknown[], next: (part: Fields) => unknown[]): Fields[] {
  const parts = new Set(schemas.filter(hasFields));
  for (const part of parts) for (const each of next(part).filter(hasFields)) parts.add(each);
  return [...parts];
}

/** The schemas that may apply to the same value as `part`. */
function besides(part: Fields, root: unknown, value: unknown): unknown[] {
  const branches = [part.oneOf ?? [], part.anyOf ?? []].flat();
  const meant = branches.filter((branch) => !contradicts(new Shape(branch, root), value));
  return [
    typeof part.$ref === 'string' ? targetOf(part.$ref, root) : undefined,
    part.allOf,
    meant.length > 0 ? meant : branches,
    [part.if, part.then, part.else],
    valuesOf(part.dependentSchemas),
  ].flat();
}

/** The schemas of all fields and items. */
function below(part: Fields): unknown[] {
  const others = [
    part.additionalProperties,
    part.unevaluatedProperties,
    part.items,
    part.unevaluatedItems,
    part.contains,
  ];
  return [valuesOf(part.properties), valuesOf(part.patternProperties), part.prefixItems, others].flat();
}

function itemSchemas(part: Fields, index: number): unknown[] {
  return [valueAt(part, `/prefixItems/${index}`) ?? part.items ?? part.unevaluatedItems, part.contains];
}

function fieldSchemas(part: Fields, name: string): unknown[] {
  const patterns = Object.entries((part.patternProperties ?? {}) as Fields);
  const matching = patterns.filter(([pattern]) => mayMatch(pattern, name)).map(([, schema]) => schema);
  const named = [fieldOf(part.properties, name) ?? [], matching].flat();
  return named.length > 0 ? named : [part.additionalProperties ?? part.unevaluatedProperties];
}

function mayMatch(pattern: string, name: string): boolean {
  try {
    return new RegExp(pattern, 'u').test(name);
  } catch {
    return true;
  }
}

/** A renamed field has one value under all its names, so a mark on one covers them all. */
function namesOf(key: string, parts: Fields[]): string[] {
  const renames = parts
    .flatMap(({ properties }) => (hasFields(properties) ? Object.entries(properties) : []))
    .map(([name, schema]) => [name, fieldOf(schema, 'x-renamed-from') ?? []].flat() as string[]);
  const names = new Set([key]);
  for (const name of names) for (const other of renames.filter((each) => each.includes(name)).flat()) names.add(other);
  return [...names];
}

function valuesOf(schemas: unknown): unknown[] {
  return hasFields(schemas) ? Object.values(schemas) : [];
}
