// Temporal Cloud bills each query, and the console asks for the same listing every few seconds.
import type { WorkflowExecutionDescription } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import type { TemporalServer } from './server.ts';

const MAX_KEPT = { answers: 1000, bytes: 8 * 1024 * 1024 };

const kept = new Map<string, Payload>();
let keptBytes = 0;

/**
 * Asks one of Riser's own workflows a query with no argument, unless this process has done so since the run's history
 * last grew: the answer follows from the history. `run` must have just been described.
 */
export async function queryIfChanged(
  { client }: TemporalServer,
  { workflowId, runId, historyLength }: WorkflowExecutionDescription,
  name: string,
): Promise<Payload> {
  const key = `${runId} ${historyLength} ${name}`;
  const known = kept.get(key);
  if (known) return known;
  const answer = await client.workflow.getHandle(workflowId, runId).query<Payload>(name);
  if (kept.size >= MAX_KEPT.answers || keptBytes >= MAX_KEPT.bytes) {
    kept.clear();
    keptBytes = 0;
  }
  kept.set(key, answer);
  keptBytes += answer.data?.length ?? 0;
  return answer;
}
