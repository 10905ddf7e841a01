// Gives the calls of a workflow on another worker keys of their own.
//
// The SDKs number the activities of every run from 1, and a task does not say whether its run is the first of its
// workflow. So the host reads the run's first event, once. Riser's own workflows settle their keys themselves.
import { startOf } from '../../temporal/history.ts';
import { OWN_IDS_HEADER, textInHeader, USED_ID_HEADER } from '../../temporal/names.ts';
import type { TemporalServer } from '../../temporal/server.ts';
import type { Task } from '../../temporal/tasks.ts';
import { MOVED } from '../limits/terms.ts';

const RUNS_KEPT = 10_000;
const OWN_WORKFLOW = /^Riser(?:Call|Flow|FlowStep|Trigger)$/;

export class CallKeys {
  readonly #server: TemporalServer;
  readonly #prefixes = new Map<string, Promise<string>>();

  constructor(server: TemporalServer) {
    this.#server = server;
  }

  /** A handler's `info.key`. Rejects if Temporal has to be asked and does not answer. */
  async keyOf(task: Task): Promise<string> {
    const { workflowExecution: run, workflowType = '', activityId } = task.info;
    if (!run) return activityId.startsWith(MOVED.prefix) ? activityId.slice(MOVED.prefix.length) : activityId;
    const isSettled = !/^\d+$/.test(activityId) || OWN_WORKFLOW.test(workflowType) || OWN_IDS_HEADER in task.headers;
    return `${run.workflowId}/${isSettled ? '' : await this.#prefixOf(run.workflowId, run.runId)}${activityId}`;
  }

  #prefixOf(workflowId: string, runId: string): Promise<string> {
    const known = this.#prefixes.get(runId);
    if (known) return known;
    const asked = this.#server.ask(() => keyPrefixOf(this.#server, workflowId, runId));
    asked.catch(() => this.#prefixes.delete(runId));
    if (this.#prefixes.set(runId, asked).size > RUNS_KEPT) this.#prefixes.delete(this.#prefixes.keys().next().value!);
    return asked;
  }
}

/** What a run's keys have before their numbers. The retry of a run that timed out has what that run had. */
export async function keyPrefixOf(server: TemporalServer, workflowId: string, runId: string): Promise<string> {
  const start = await startOf(server, workflowId, runId);
  const earlier = start?.continuedExecutionRunId;
  if (earlier && start.attempt! > 1 && start.continuedFailure?.timeoutFailureInfo)
    return keyPrefixOf(server, workflowId, earlier);
  const usedId = start?.header?.fields?.[USED_ID_HEADER];
  const given = start && !earlier ? (usedId ? textInHeader(usedId, 'prefix') : '') : undefined;
  return given ?? `${start?.originalExecutionRunId ?? runId}/`;
}
