import assert from 'node:assert/strict';
import type { Client } from '@temporalio/client';
import type { Queue, Server } from '../support/server.ts';
import { callDirect, startSingleAttempt } from './calls.ts';
import type { SteadyInput } from './plugins/steady.ts';
import type { Random } from './random.ts';
import type { Finding } from './scenario.ts';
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

  constructor(host: Server, client: Client, queue: Queue, random: Random) {
    this.#host = host;
    this.#random = random;
    this.#addCallers(DIRECT_CALLERS, this.#direct, (input) => callDirect(host, 'Steady', input));
    this.#addCallers(DURABLE_CALLERS, this.#durable, async (input) =>
      (await startSingleAttempt(client, queue, input)).result(),
    );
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
    // They tell a call that the host failed from one that an overloaded Temporal never delivered.
    if (findings.some(({ holds }) => !holds))
      console.error(`The host's last warnings:\n${this.#host.program.lastWarnings() || 'none'}`);
    return findings;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#callers);
  }

  #addCallers(count: number, tally: Tally, call: (input: SteadyInput) => Promise<{ id: number }>): void {
    const caller = async (): Promise<void> => {
      while (!this.#stopped) {
        const input = { id: ++this.#lastId, ms: this.#random.between(0, LONGEST_CALL_MS) };
        await tally.count(async () => assert.equal((await call(input)).id, input.id));
      }
    };
    this.#callers.push(...Array.from({ length: count }, caller));
  }
}
