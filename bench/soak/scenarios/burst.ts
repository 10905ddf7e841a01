import { Project } from '../../support/project.ts';
import { startRiser } from '../../support/server.ts';
import { inLanes } from '../in-lanes.ts';
import { steadyPlugin } from '../plugin-sources.ts';
import type { Scenario } from '../scenario.ts';
import { SingleAttempts } from '../single-attempts.ts';
import { Tally } from '../tally.ts';

const CONCURRENCY = { full: 10, short: 3 };
const OVERLOAD = 10;
const REQUESTS_AT_ONCE = 8;

/**
 * Ten times more durable calls than the host's only plugin may run and queue, each with a single attempt.
 *
 * A dev server takes new calls more slowly than a host runs them, and refuses a flood of them. So they are all on the
 * queue before the host starts, and each lasts long enough that the server could deliver many more meanwhile.
 */
export const burst: Scenario = {
  id: 'burst',
  async run({ short, random, temporal }) {
    const concurrency = short ? CONCURRENCY.short : CONCURRENCY.full;
    const bounds = { concurrency, queue: concurrency };
    const capacity = bounds.concurrency + bounds.queue;
    const meanMs = concurrency * 200;
    const inputs = Array.from({ length: capacity * OVERLOAD }, (_, id) => ({
      id,
      ms: random.between(meanMs / 2, meanMs * 1.5),
    }));

    using durable = await SingleAttempts.on(temporal);
    const checks: (() => Promise<void>)[] = [];
    await inLanes(REQUESTS_AT_ONCE, inputs, async (input) => {
      checks.push(await durable.start(input));
    });

    using project = new Project({ steady: steadyPlugin(0, bounds) });
    await using _host = await startRiser(project, { queue: durable.queue });
    const tally = new Tally();
    await inLanes(REQUESTS_AT_ONCE, checks, (check) => tally.count(check));
    return [tally.finding(`A burst of durable calls with \`attempts: 1\`, on a host with room for ${capacity}`)];
  },
};
