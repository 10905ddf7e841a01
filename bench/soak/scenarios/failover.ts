import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startPrivateTemporal } from '../../../test/support/temporal-server.ts';
import { Project } from '../../support/project.ts';
import { post, startRiser, type Queue, type Server } from '../../support/server.ts';
import { processTree } from '../../support/usage.ts';
import { outputOf } from '../calls.ts';
import { inLanes } from '../in-lanes.ts';
import { codeOf } from '../plugin-sources.ts';
import type { JournalEntry, JournalInput } from '../plugins/journal.ts';
import type { Finding, Run, Scenario } from '../scenario.ts';
import { Tally } from '../tally.ts';
import { until } from '../until.ts';

const CALLS = { full: 500, short: 60 };
const CALLERS = { full: 25, short: 10 };
const CALL_LIMIT_MS = 240_000;
const REPEAT_AFTER_MS = 250;

/** Two hosts on one queue. Each is killed, and Temporal is restarted, while durable calls are in flight. */
export const failover: Scenario = {
  id: 'failover',
  async run(run) {
    const temporal = await startPrivateTemporal();
    await using _temporal = { [Symbol.asyncDispose]: () => temporal.close() };
    using project = new Project();
    const file = project.write('journal.jsonl', '');
    const Journal = { startToClose: '4s', retry: { attempts: 10 } };
    project.writePlugin('journal', {
      descriptor: { config: { file }, activities: { Journal } },
      code: codeOf('journal'),
    });
    await using hosts = new HostPair(project, { address: temporal.address, name: 'failover' });
    await hosts.start(0);
    await hosts.start(1);

    const calls = new DurableCalls(hosts, run);
    const blows = run.random.shuffled([
      () => hosts.killAndReplace(0),
      () => hosts.killAndReplace(1),
      () => temporal.restart(),
    ]);
    for (const blow of blows) {
      await calls.startShare(blows.length);
      await blow();
    }
    const tally = await calls.finish();
    return [
      tally.finding('Durable calls across `kill -9` of each host and a restart of Temporal'),
      keyFinding(file, tally.calls),
    ];
  },
};

class HostPair {
  readonly #hosts: Server[] = [];
  readonly #project: Project;
  readonly #queue: Queue;
  #turn = 0;

  constructor(project: Project, queue: Queue) {
    this.#project = project;
    this.#queue = queue;
  }

  nextUrl(): string {
    return this.#hosts[this.#turn++ % this.#hosts.length]?.url ?? '';
  }

  async start(place: number): Promise<void> {
    this.#hosts[place] = await startRiser(this.#project, { queue: this.#queue });
  }

  /** Kills the supervisor too, as the loss of a machine would. */
  async killAndReplace(place: number): Promise<void> {
    const { program } = this.#hosts[place] as Server;
    for (const pid of processTree(program.pid)) process.kill(pid, 'SIGKILL');
    await program.exited();
    await this.start(place);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#hosts.map((host) => host[Symbol.asyncDispose]()));
  }
}

/** The calls go in shares, one for each blow, so that every blow meets calls in flight however fast they are. */
class DurableCalls {
  readonly #tally = new Tally();
  readonly #hosts: HostPair;
  readonly #run: Run;
  #share = Promise.resolve();
  #shares = 0;

  constructor(hosts: HostPair, run: Run) {
    this.#hosts = hosts;
    this.#run = run;
  }

  /** Starts the next share after the last one has ended, and resolves when about a third of it is answered. */
  async startShare(shareCount: number): Promise<void> {
    await this.finish();
    const { short, random } = this.#run;
    const end = Math.round(((short ? CALLS.short : CALLS.full) * ++this.#shares) / shareCount);
    const first = this.#tally.calls;
    const inputs = Array.from({ length: end - first }, (_, offset) => ({
      id: first + offset,
      ms: random.between(100, 900),
      failFirst: random.between(1, 10) === 1,
    }));
    const blowAt = first + (inputs.length * random.between(20, 40)) / 100;

    const callers = short ? CALLERS.short : CALLERS.full;
    this.#share = inLanes(callers, inputs, (input) => this.#tally.count(() => this.#call(input)));
    await until('part of the calls to be answered', () => this.#tally.calls >= blowAt, CALL_LIMIT_MS);
  }

  async finish(): Promise<Tally> {
    await this.#share;
    return this.#tally;
  }

  /** As a real caller does: when a host dies or says to try again, it repeats the request, with its key, on the other. */
  async #call(input: JournalInput): Promise<void> {
    const deadline = Date.now() + CALL_LIMIT_MS;
    const headers = { 'idempotency-key': `call-${input.id}` };
    for (;;) {
      const url = `${this.#hosts.nextUrl()}/v1/activities/Journal/run`;
      const answer = await post(url, JSON.stringify(input), headers).catch((error) => ({
        status: 503,
        text: String(error),
      }));
      if (answer.status !== 503 || Date.now() > deadline) return assert.deepEqual(outputOf(answer), { id: input.id });
      await sleep(REPEAT_AFTER_MS);
    }
  }
}

function keyFinding(journalFile: string, calls: number): Finding {
  const lines = readFileSync(journalFile, 'utf8').trim().split('\n');
  const attempts = lines.map((line): JournalEntry => JSON.parse(line));
  const distinct = (name: (entry: JournalEntry) => unknown): number => new Set(attempts.map(name)).size;
  const [ids, keys] = [distinct(({ id }) => id), distinct(({ key }) => key)];
  const pairs = distinct(({ id, key }) => `${id} ${key}`);
  return {
    what: '`key` over the attempts of those calls',
    figure: `${keys} keys for ${ids} calls in ${attempts.length} attempts`,
    required: 'one for each call',
    holds: [ids, keys, pairs].every((count) => count === calls) && attempts.length > calls,
  };
}
