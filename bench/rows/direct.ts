import { startRoute } from '../baselines/launch.ts';
import type { LoadResult } from '../load/load.ts';
import { loadOverHttp } from '../load/wrk.ts';
import { startRiser } from '../support/server.ts';
import { newQueue } from '../support/temporal.ts';
import { projectFor, type Workload } from '../workloads/workload.ts';
import { samplesOf, THROUGHPUT, type Metric } from './metrics.ts';
import { warmThenInterleave, type Comparison, type Goal, type Row } from './row.ts';

export interface DirectRow {
  work: string;
  group?: string;
  workload(seed: number): Workload;
  callers: number;
  metric?: Metric<LoadResult>;
  inline: Goal;
  /** Without a goal, that baseline is not run. */
  piscina?: Goal;
}

/** Calls over HTTP, on a host that has Temporal only if the settings name one. */
export function directRow(id: string, row: DirectRow): Row {
  const { work, group, callers, metric = THROUGHPUT } = row;
  return {
    id,
    async measure(settings) {
      const workload = row.workload(settings.seed);
      const queue = settings.temporal ? newQueue(settings.temporal) : undefined;
      using project = projectFor(workload);
      await using riser = await startRiser(project, { queue, nodeFlags: settings.nodeFlags });
      await using inline = await startRoute('inline', project, workload);
      await using piscina = row.piscina && (await startRoute('piscina', project, workload));

      const servers = piscina ? [riser, inline, piscina] : [riser, inline];
      const [ofRiser, ofInline, ofPiscina] = await warmThenInterleave(servers, settings, (server, seconds) =>
        loadOverHttp(server, workload, { callers, seconds }),
      );
      const lines: Comparison[] = [
        { work, group, against: 'inline', goal: row.inline, ...samplesOf(metric, ofRiser, ofInline) },
      ];
      if (row.piscina)
        lines.push({ work, against: 'piscina', goal: row.piscina, ...samplesOf(metric, ofRiser, ofPiscina) });
      return lines;
    },
  };
}
