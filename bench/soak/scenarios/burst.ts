import assert from 'node:assert/strict';
import { Project } from '../../support/project.ts';
import { startRiser } from '../../support/server.ts';
import { callDurableOnce } from '../calls.ts';
import { steadyPlugin } from '../plugin-sources.ts';
import type { Scenario } from '../scenario.ts';
import { Tally } from '../tally.ts';

const CONCURRENCY = { full: 20, short: 4 };
const OVERLOAD = 10;

/** Ten times more durable calls at once than the host's only plugin may run and queue, each with a single attempt. */
export const burst: Scenario = {
  id: 'burst',
  async run({ short, random, temporal }) {
    const concurrency = short ? CONCURRENCY.short : CONCURRENCY.full;
    const bounds = { concurrency, queue: concurrency };
    const capacity = bounds.concurrency + bounds.queue;
    using project = new Project({ steady: steadyPlugin(0, bounds) });
    const queue = temporal.newQueue();
    await using _host = await startRiser(project, { queue });

    const tally = new Tally();
    const call = async (id: number): Promise<void> => {
      const input = { id, ms: random.between(300, 700) };
      assert.equal((await callDurableOnce<{ id: number }>(temporal.client, queue, 'Steady', input)).id, id);
    };
    await Promise.all(Array.from({ length: capacity * OVERLOAD }, (_, id) => tally.count(() => call(id))));
    return [tally.finding(`A burst of durable calls with \`attempts: 1\`, on a host with room for ${capacity}`)];
  },
};
