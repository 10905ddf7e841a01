export type JsonObject = Record<string, unknown>;

/** A decimal with more digits than a number holds, on its way from text to text. */
export class LongDecimal {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LongDecimal);
}

/** The value under a key, never an inherited one such as `toString`. */
export function getOwn(object: Readonly<JsonObject>, key: string): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Sets a key that came from data: assigning `__proto__` would replace the prototype instead. */
export function setOwn(object: JsonObject, key: string, value: unknown): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** A text that two JSON values share exactly when they are equal, whatever the order of their keys. */
export function canonical(value: unknown): string {
  if (typeof value === 'bigint') return String(value);
  if (value instanceof LongDecimal) return value.text;
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isObject(value)) return JSON.stringify(value);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const members = keys.sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join()}}`;
}
