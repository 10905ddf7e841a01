import { MAX_PAYLOAD_DEPTH } from '../limits.ts';
import { DecodeError, type Violation } from '../violation.ts';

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
