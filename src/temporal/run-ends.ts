/*
 * Counts and logs the end of each run on one queue, on one of the service's hosts.
 *
 * A run that completes, fails or is cancelled reports that to the host that runs its last task. No host takes part
 * when Temporal terminates a run or times it out, so each looks for those in Temporal's list. The one that reports such
 * a run is the one that gets to start an empty workflow named after it.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowFailedError } from '@temporalio/client';
import { rootCause } from '@temporalio/common';
import type { InjectedSinks } from '@temporalio/worker';
import { redact } from '../common/masking.ts';
import type { Logger } from '../telemetry/log.ts';
import type { DropOutcome, EndCounts, RunOutcome } from '../telemetry/metrics.ts';
import { listRuns, type OpenRun, quoted, STATUS_NAMES } from './open-runs.ts';
import { isEndRefused } from './payloads/workers.ts';
import type { EndSinks, RunLabels } from './report-end.ts';
import { unlessStarted } from './requests.ts';
import { type Capabilities, reasonOf, type TemporalServer } from './server.ts';

/** What differs between the runs of flows and those of plugins' workflows. */
export interface RunKind {
  readonly queue: string;
  /** The labels of a run that Temporal ended, which could not report its own. Undefined for one that is not counted. */
  labelsOf(run: OpenRun): Promise<RunLabels | undefined>;
  /** Where a run is counted, and what its log line says of it. */
  describe(
    run: OpenRun,
    labels: RunLabels,
  ): { counts: EndCounts & Partial<Record<DropOutcome, number>>; fields: object };
  /** A text without the secrets of a run that has ended. */
  hide(run: OpenRun, text: string): Promise<string>;
}

interface Link {
  readonly server: TemporalServer;
  /** Set while the server answers. */
  readonly capabilities: Capabilities | undefined;
}

export const ENDINGS: Readonly<Record<RunOutcome | DropOutcome, string>> = {
  ok: 'a run completed',
  error: 'a run failed',
  cancelled: 'a run was cancelled',
  terminated: 'a run was terminated',
  'timed-out': 'a run timed out',
  skipped: 'a run was skipped',
  replaced: 'a run was replaced',
};

const LOOK_EVERY_MS = 5000;

/** Covers the lag of Temporal's list, a difference between clocks, and a restart of the only host. */
const LOOK_BACK_MS = 600_000;

/** In a flood of failures, the rest are logged without their reasons. */
const MAX_EXPLAINING = 100;

/** Temporal may refuse a run's last task, as when a signal arrives during it, and the run then reports again. */
const REPORTS_REMEMBERED = 10_000;

const TERMINATED: number = 5;

export class RunEnds {
  readonly sinks: InjectedSinks<EndSinks> = {
    riser: {
      runEnded: {
        fn: ({ workflowId: id, runId, workflowType: workflow }, outcome, labels) =>
          this.#report({ id, runId, workflow }, isEndRefused(runId) ? 'error' : outcome, labels),
      },
    },
  };
  readonly #link: Link;
  readonly #log: Logger;
  readonly #kind: RunKind;
  readonly #reported = new Set<string>();
  #explaining = 0;

  /** It watches the queue until the link is closed. */
  constructor(link: Link, log: Logger, kind: RunKind) {
    this.#link = link;
    this.#log = log;
    this.#kind = kind;
    void this.#watch();
  }

  #report(run: OpenRun, closing: RunOutcome, labels: RunLabels): void {
    if (this.#reported.has(run.runId)) return;
    if (this.#reported.size >= REPORTS_REMEMBERED) this.#reported.delete(this.#reported.values().next().value!);
    this.#reported.add(run.runId);

    const { counts, fields } = this.#kind.describe(run, labels);
    const outcome = (labels.outcome as DropOutcome | undefined) ?? closing;
    counts[outcome] = (counts[outcome] ?? 0) + 1;
    const line = { run: run.id, ...fields, outcome };
    if (!['error', 'terminated', 'timed-out'].includes(outcome)) return this.#log.info(line, ENDINGS[outcome]);
    void (outcome === 'timed-out' ? Promise.resolve(undefined) : this.#reasonFor(run)).then((reason) =>
      this.#log.warn(line, '%s', reason ? `${ENDINGS[outcome]}: ${reason}` : ENDINGS[outcome]),
    );
  }

  /** The reason may quote a secret, which only the whole history tells. Undefined if that cannot be read. */
  async #reasonFor(run: OpenRun): Promise<string | undefined> {
    if (this.#explaining >= MAX_EXPLAINING) return undefined;
    const { server } = this.#link;
    this.#explaining += 1;
    try {
      const handle = server.client.workflow.getHandle(run.id, run.runId, { followRuns: false });
      const error: unknown = await server.ask(() => handle.result()).catch((thrown: unknown) => thrown);
      const reason = error instanceof WorkflowFailedError ? rootCause(error.cause) : undefined;
      return reason && redact(await this.#kind.hide(run, reason), []);
    } catch {
      return undefined;
    } finally {
      this.#explaining -= 1;
    }
  }

  async #watch(): Promise<void> {
    const { server } = this.#link;
    const statuses = [STATUS_NAMES.terminated, STATUS_NAMES['timed-out']].map(quoted).join(', ');
    let lookedAt = Date.now();
    let seen = new Set<string>();
    while (!server.closing.aborted) {
      await sleep(LOOK_EVERY_MS, undefined, { ref: false });
      if (!this.#link.capabilities) continue;
      const startedAt = Date.now();
      const since = quoted(new Date(lookedAt - LOOK_BACK_MS).toISOString());
      try {
        const query = `TaskQueue = ${quoted(this.#kind.queue)} AND ExecutionStatus IN (${statuses}) AND CloseTime > ${since}`;
        const runs = await listRuns(server, query);
        for (const run of runs.filter(({ runId }) => !seen.has(runId))) {
          const labels = await this.#kind.labelsOf(run);
          if (labels && (await this.#isFirstToSee(run)))
            this.#report(run, run.raw.status === TERMINATED ? 'terminated' : 'timed-out', labels);
          seen.add(run.runId);
        }
        seen = new Set(runs.map(({ runId }) => runId));
        lookedAt = startedAt;
      } catch (error) {
        this.#log.debug('the runs that Temporal has ended cannot be read: %s', reasonOf(error));
      }
    }
  }

  /** Nothing polls the workflow's queue, so it times out at once. Its id stays taken for longer than the run is listed. */
  async #isFirstToSee({ runId }: OpenRun): Promise<boolean> {
    const { server } = this.#link;
    const options = {
      workflowId: `ended/${runId}`,
      taskQueue: `${this.#kind.queue}.ended`,
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      workflowExecutionTimeout: '1s',
    } as const;
    return (
      (await unlessStarted(server.ask(() => server.client.workflow.start('RiserRunEnded', options)))) !== undefined
    );
  }
}
