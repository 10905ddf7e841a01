import type { Finding } from './scenario.ts';

/** A call that Temporal marked as started and never sent. The host cannot have lost it, so it is shown apart. */
export class Undelivered extends Error {}

/** Counts calls, and keeps the reason for each that did not bring its right answer. */
export class Tally {
  #answered = 0;
  #undelivered = 0;
  readonly #losses: string[] = [];

  get calls(): number {
    return this.#answered + this.#losses.length;
  }

  async count(call: () => Promise<void>): Promise<void> {
    try {
      await call();
      this.#answered++;
    } catch (error) {
      if (error instanceof Undelivered) this.#undelivered++;
      else this.#losses.push(causesOf(error).join(': '));
    }
  }

  finding(what: string): Finding {
    const [first] = this.#losses;
    const aside = this.#undelivered > 0 ? ` (Temporal never sent ${this.#undelivered} more to the host)` : '';
    const figure = `${this.#losses.length} of ${this.calls.toLocaleString('en-US')} lost${aside}`;
    return {
      what,
      figure: first === undefined ? figure : `${figure}, the first by ${first}`,
      required: 'none lost',
      holds: first === undefined && this.#answered > 0,
    };
  }
}

function causesOf(error: unknown): string[] {
  return error instanceof Error ? [error.message, ...causesOf(error.cause)] : [];
}
