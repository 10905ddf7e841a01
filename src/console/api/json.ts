// JSON that keeps every digit. A number that JavaScript would spell differently is held as its own text.

export interface ExactNumber {
  readonly rawJSON: string;
}

declare global {
  interface JSON {
    rawJSON(text: string): ExactNumber;
    isRawJSON(value: unknown): value is ExactNumber;
  }
}

export type Fields = Record<string, unknown>;

export function parseJson(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source: string }) =>
    typeof value === 'number' && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

export function readJson(text: string): { value: unknown; fault?: string } {
  try {
    return { value: parseJson(text) };
  } catch (error) {
    return { value: undefined, fault: (error as Error).message };
  }
}

export function indented(value: unknown): string {
  return JSON.stringify(value, null, 2) ?? '';
}

export function hasFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/** Never an inherited one, such as `constructor`. */
export function fieldOf(value: unknown, key: string): unknown {
  return hasFields(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}
