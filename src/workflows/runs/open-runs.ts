import type { TemporalServer } from '../../host/temporal/server.ts';
import { quoted } from './query.ts';

export interface OpenRun {
  readonly id: string;
  readonly runId: string;
  readonly workflow: string;
}

const MAX_LISTED = 1000;

/** The open runs of a workflow type, the newest first, and no more than a page of them. */
export async function openRunsOf(server: TemporalServer, service: string, workflow: string): Promise<OpenRun[]> {
  const query = `TaskQueue = ${quoted(service)} AND WorkflowType = ${quoted(workflow)} AND ExecutionStatus = "Running"`;
  const { executions } = await server.ask(() =>
    server.client.workflowService.listWorkflowExecutions({ namespace: server.namespace, query, pageSize: MAX_LISTED }),
  );
  return executions.map(({ execution }) => ({
    id: execution?.workflowId ?? '',
    runId: execution?.runId ?? '',
    workflow,
  }));
}
