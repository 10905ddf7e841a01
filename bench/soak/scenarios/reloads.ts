import { setTimeout as sleep } from 'node:timers/promises';
import { Project } from '../../support/project.ts';
import { figure } from '../../support/report.ts';
import { startRiser, type Server } from '../../support/server.ts';
import { median } from '../../support/statistics.ts';
import { residentMb } from '../../support/usage.ts';
import { callDirect, reload } from '../calls.ts';
import { steadyPlugin } from '../plugin-sources.ts';
import type { Scenario } from '../scenario.ts';
import { SingleAttempts } from '../single-attempts.ts';
import { Traffic } from '../traffic.ts';
import { until } from '../until.ts';

const RELOADS = { full: 200, short: 20 };
const SAVES = { full: 20, short: 3 };
const BASELINE_RELOAD = 10;
const MOST_GROWTH = 0.2;
const LIVE_WITHIN_MS = 500;

/** `riser serve` is told to load a new version of the very plugin that is under load. */
export const reloads: Scenario = {
  id: 'reloads',
  async run({ short, random, temporal }) {
    using project = new Project({ steady: steadyPlugin() });
    using durable = await SingleAttempts.on(temporal);
    await using host = await startRiser(project, { queue: durable.queue });
    await using traffic = new Traffic(host, durable, random);
    await traffic.flowing();

    const count = short ? RELOADS.short : RELOADS.full;
    let baselineMb = NaN;
    for (let version = 1; version <= count; version++) {
      project.writePlugin('steady', steadyPlugin(version));
      await reload(host);
      const live = await liveVersion(host);
      if (live !== version) throw new Error(`Reload ${version} was answered while version ${live} still took calls.`);
      if (version === BASELINE_RELOAD) baselineMb = await settledMb(host);
      await sleep(random.between(0, 50));
    }
    const finalMb = await settledMb(host);
    const growth = finalMb / baselineMb - 1;
    return [
      ...(await traffic.finish(`${count} reloads under load`)),
      {
        what: `Memory after reload ${count}, against reload ${BASELINE_RELOAD}`,
        figure: `${figure(finalMb)} MB against ${figure(baselineMb)} MB: ${(growth * 100).toFixed(1)}%`,
        required: `at most ${MOST_GROWTH * 100}% more`,
        holds: growth <= MOST_GROWTH,
        measured: true,
      },
    ];
  },
};

/** `riser dev` notices a saved file by itself. The time runs from the write to the new code's first answer. */
export const saves: Scenario = {
  id: 'saves',
  async run({ short, random, temporal }) {
    using project = new Project({ steady: steadyPlugin() });
    await using host = await startRiser(project, { command: 'dev', queue: temporal.newQueue() });

    const delays: number[] = [];
    for (let version = 1; version <= (short ? SAVES.short : SAVES.full); version++) {
      await sleep(random.between(100, 400));
      project.write('plugins/steady/index.ts', steadyPlugin(version).code);
      delays.push(await until(`save ${version} to go live`, async () => (await liveVersion(host)) === version));
    }
    const slowest = Math.max(...delays);
    return [
      {
        what: `From a save to its first answer, ${delays.length} saves`,
        figure: `median ${figure(median(delays))} ms, slowest ${figure(slowest)} ms`,
        required: `under ${LIVE_WITHIN_MS} ms`,
        holds: slowest < LIVE_WITHIN_MS,
        measured: true,
      },
    ];
  },
};

async function liveVersion(host: Server): Promise<number> {
  return (await callDirect<{ version: number }>(host, 'Steady', { id: 0, ms: 0 })).version;
}

/** The median over three seconds, which evens out garbage collection and the old version's last calls. */
async function settledMb(host: Server): Promise<number> {
  const samples: number[] = [];
  while (samples.length < 15) {
    await sleep(200);
    samples.push(residentMb(host.program.pid));
  }
  return median(samples);
}
