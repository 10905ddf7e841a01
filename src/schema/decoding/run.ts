import { MAX_PAYLOAD_DEPTH } from '../../common/limits.ts';
import { DecodeError, type Role, type Violation } from '../contract.ts';

/**
 * - `parse`: from text to a handler, which takes a big integer only where the schema says `x-bigint`.
 * - `serialize`: from any JavaScript value to text.
 * - `rewrite`: from text to text, with every digit kept.
 */
export type Direction = 'parse' | 'serialize' | 'rewrite';

/** What is fixed for all the payloads of one decoder. */
export interface Settings {
  readonly role: Role;
  /** Missing fields stay missing. */
  readonly relay: boolean;
  /**
   * For a caller, to whom a refused answer is of no use: an integer too large for a number is parsed as a bigint where
   * the schema gives it a 64-bit format or no type at all.
   */
  readonly widensIntegers?: boolean;
}

/** The state of decoding one payload. */
export interface DecodeState {
  readonly direction: Direction;
  /** No number of the payload has been rounded in parsing it. */
  readonly exact: boolean;
  /** Set once the result holds a number that `JSON.stringify` cannot write. */
  wide: boolean;
  /** The pointers of the keys that were dropped. */
  readonly dropped: string[];
}

/** Thrown on meeting a number that may have been rounded: the text must be parsed again, keeping its digits. */
export const NEEDS_DIGITS = new Error('The payload must be parsed exactly');

/** The violations of one payload, up to a limit: at most one for each path. */
export class Report {
  readonly violations: Violation[] = [];
  readonly #limit: number;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get full(): boolean {
    return this.violations.length >= this.#limit;
  }

  add(path: string, message: string): void {
    if (!this.full && !this.violations.some((known) => known.path === path)) this.violations.push({ path, message });
  }
}

export function tooDeep(path: string): DecodeError {
  const top = path.split('/', 2).join('/');
  return new DecodeError([{ path: top, message: `is nested more than ${MAX_PAYLOAD_DEPTH} levels deep` }]);
}
