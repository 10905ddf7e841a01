import assert from 'node:assert/strict';
import type { Server } from '../support/server.ts';
import { callDirect } from './calls.ts';
import type { SteadyInput } from './plugins/steady.ts';
import type { Random } from '../support/random.ts';
import type { Finding } from './scenario.ts';
import type { SingleAttempts } from './single-attempts.ts';
import { Tally } from './tally.ts';
import { until } from './until.ts';

const DIRECT_CALLERS = 16;
const DURABLE_CALLERS = 2;
const LONGEST_CALL_MS = 60;

/** Direct and durable calls to the steady plugin, without pause or retry, until it is stopped. */
export class Traffic {
  readonly #direct = new Tally();
  readonly #durable = new Tally();
  readonly #callers: Promise<void>[] = [];
  readonly #host: Server;
  readonly #random: Random;
  #stopped = false;
  #lastId = 0;

  constructor(host: Server, durable: SingleAttempts, random: Random) {
    this.#host = host;
    this.#random = random;
    this.#addCallers(DIRECT_CALLERS, this.#direct, async (input) => {
      assert.equal((await callDirect<{ id: number }>(host, 'Steady', input)).id, input.id);
    });
    this.#addCallers(DURABLE_CALLERS, this.#durable, async (input) => {
      const awaitAnswer = await durable.start(input);
      await awaitAnswer();
    });
  }

  /** Resolves once both kinds of call are getting through. */
  async flowing(): Promise<void> {
    await until('the first calls', () => this.#direct.calls > 0 && this.#durable.calls > 0);
  }

  async finish(during: string): Promise<Finding[]> {
    await this[Symbol.asyncDispose]();
    const findings = [
      this.#direct.finding(`${during}: direct calls`),
      this.#durable.finding(`${during}: durable calls`),
    ];
    if (findings.some(({ holds }) => !holds))
      console.error(`The host's last warnings:\n${this.#host.program.lastWarnings() || 'none'}`);
    return findings;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#callers);
  }

  #addCallers(count: number, tally: Tally, call: (input: SteadyInput) => Promise<void>): void {
    const caller = async (): Promise<void> => {
      while (!this.#stopped) {
        const input = { id: ++this.#lastId, ms: this.#random.between(0, LONGEST_CALL_MS) };
        await tally.count(() => call(input));
      }
    };
    this.#callers.push(...Array.from({ length: count }, caller));
  }
}
