export interface Violation {
  /** A JSON Pointer into the payload. */
  readonly path: string;
  /** Completes a sentence that starts with the path. It never quotes the payload, which may hold secrets. */
  readonly message: string;
}

const VIOLATIONS_IN_MESSAGE = 10;

/** A payload that breaks its contract. */
export class DecodeError extends Error {
  override readonly name = 'DecodeError';
  readonly violations: readonly Violation[];

  constructor(violations: readonly Violation[]) {
    super(summarize(violations));
    this.violations = violations;
  }
}

function summarize(violations: readonly Violation[]): string {
  const shown = violations.slice(0, VIOLATIONS_IN_MESSAGE);
  const sentences = shown.map(({ path, message }) => `${path || 'the payload'} ${message}`);
  if (violations.length > shown.length) sentences.push(`and ${violations.length - shown.length} more`);
  return sentences.join('; ');
}
