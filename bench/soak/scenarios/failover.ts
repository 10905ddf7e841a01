import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { startPrivateTemporal } from '../../../test/support/temporal-server.ts';
import { Project } from '../../support/project.ts';
import { CALL_LIMIT_MS, HostPair } from '../host-pair.ts';
import { inLanes } from '../in-lanes.ts';
import { codeOf } from '../plugin-sources.ts';
import type { JournalEntry, JournalInput } from '../plugins/journal.ts';
import type { Finding, Run, Scenario } from '../scenario.ts';
import { Tally } from '../tally.ts';
import { until } from '../until.ts';

const CALLS = { full: 500, short: 60 };
const CALLERS = { full: 25, short: 10 };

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

  async #call(input: JournalInput): Promise<void> {
    assert.deepEqual(await this.#hosts.callDurably('Journal', input), { id: input.id });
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
