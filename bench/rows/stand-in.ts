import { startPlainWorker } from '../baselines/launch.ts';
import type { LoadResult } from '../load/load.ts';
import { StandIn } from '../load/stand-in.ts';
import { Project } from '../support/project.ts';
import { startRiser } from '../support/server.ts';
import { cpuMs } from '../support/usage.ts';
import { projectFor, type Workload } from '../workloads/workload.ts';
import { samplesOf, type Metric } from './metrics.ts';
import { warmThenInterleave, type Goal, type Row } from './row.ts';

const TASKS_IN_FLIGHT = 64;

type WorkerResult = LoadResult & { cpuMs: number };

export const HOST_CPU: Metric<WorkerResult> = {
  unit: 'ms CPU',
  sample: (result) => ({ value: result.cpuMs / result.calls, p99Ms: result.p99Ms }),
};

export interface StandInRow {
  work: string;
  workload(): Workload;
  metric: Metric<WorkerResult>;
  goal: Goal;
  /** For an adopted worker: the TypeScript type of the value that it echoes. */
  adoptedType?: string;
}

/** Temporal tasks, fed as fast as the worker takes them. */
export function standInRow(id: string, row: StandInRow): Row {
  return {
    id,
    async measure(settings) {
      const workload = row.workload();
      const encoding = row.adoptedType ? 'plain' : 'envelope';
      using project = row.adoptedType ? adoptedEcho(row.adoptedType) : projectFor(workload);
      using riserFeed = await StandIn.start();
      using plainFeed = await StandIn.start();
      await using riser = await startRiser(project, { queue: riserFeed.queue, nodeFlags: settings.nodeFlags });
      await using plain = await startPlainWorker(plainFeed.queue, encoding);

      const workers = [
        { pid: riser.program.pid, feed: riserFeed },
        { pid: plain.program.pid, feed: plainFeed },
      ];
      const [ofRiser, ofPlain] = await warmThenInterleave(workers, settings, async ({ pid, feed }, seconds) => {
        const before = cpuMs(pid);
        const result = await feed.load(workload, { callers: TASKS_IN_FLIGHT, seconds }, encoding);
        return { ...result, cpuMs: cpuMs(pid) - before };
      });
      return [{ work: row.work, against: 'plain', goal: row.goal, ...samplesOf(row.metric, ofRiser, ofPlain) }];
    },
  };
}

function adoptedEcho(type: string): Project {
  const code = `type Value = ${type};\nexport const Echo = (input: Value): Value => input;`;
  return new Project({ bench: { descriptor: { calling: 'temporal' }, code } });
}
