// Lists a service's runs and durable calls, and reads what their histories hold.
import { hash } from 'node:crypto';
import type { WorkflowExecutionInfo } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { refuse } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import { plainText } from '../envelope/payloads.ts';
import { isReference } from '../envelope/references.ts';
import type { RunFilter, RunStatus } from '../resources/runs.ts';
import { type HistoryEvent, startOf } from './history.ts';
import { activityQueuesOf, MAILBOX_WORKFLOW, queuesOf } from './names.ts';
import { ignoringMissing, pagesOf } from './requests.ts';
import type { TemporalServer } from './server.ts';

export interface OpenRun {
  readonly id: string;
  readonly runId: string;
  readonly workflow: string;
}

/** Without `runId`, the latest run of the id. */
type RunKey = Pick<OpenRun, 'id'> & Partial<OpenRun>;

export interface ListedRun extends OpenRun {
  readonly raw: WorkflowExecutionInfo['raw'];
}

/** How many requests a reading of many runs has under way. */
export const READS_AT_ONCE = 8;

const PAGE_SIZE = 1000;
const MAX_PAGES_OF_TYPES = 20;

/** Temporal's names, in the order of its enumeration from 1. */
export const STATUS_NAMES: Readonly<Record<RunStatus, string>> = {
  running: 'Running',
  completed: 'Completed',
  failed: 'Failed',
  cancelled: 'Canceled',
  terminated: 'Terminated',
  continued: 'ContinuedAsNew',
  'timed-out': 'TimedOut',
};

/** The open runs of a workflow type, the newest first, and no more than a page of them. */
export function openRunsOf(server: TemporalServer, service: string, workflow: string): Promise<OpenRun[]> {
  const query = `TaskQueue = ${quoted(service)} AND WorkflowType = ${quoted(workflow)} AND ExecutionStatus = "Running"`;
  return listRuns(server, query, PAGE_SIZE);
}

/**
 * The newest open runs of each workflow type on a queue but the `known` ones. It takes a request for each type at most,
 * however many runs there are.
 */
export async function openRunsByType(
  server: TemporalServer,
  queue: string,
  known: readonly string[] = [],
): Promise<Map<string, OpenRun[]>> {
  const byType = new Map<string, OpenRun[]>();
  for (let pages = 0; pages < MAX_PAGES_OF_TYPES; pages++) {
    const skipped = [...known, ...byType.keys()];
    const others = skipped.length > 0 ? ` AND WorkflowType NOT IN (${skipped.map(quoted).join(', ')})` : '';
    const query = `TaskQueue = ${quoted(queue)} AND ExecutionStatus = "Running"${others}`;
    const runs = await listRuns(server, query, PAGE_SIZE);
    for (const run of runs) if (!known.includes(run.workflow)) remember(byType, run.workflow, () => []).push(run);
    if (runs.length < PAGE_SIZE) break;
  }
  return byType;
}

/** The runs that match a query, the newest first. Temporal's list lags behind their starts and their ends. */
export async function listRuns(server: TemporalServer, query: string, enough = Infinity): Promise<ListedRun[]> {
  const { client, namespace } = server;
  const runs: ListedRun[] = [];
  const pages = pagesOf((nextPageToken) =>
    server.ask(() =>
      client.workflowService.listWorkflowExecutions({ namespace, query, pageSize: PAGE_SIZE, nextPageToken }),
    ),
  );
  for await (const { executions } of pages) {
    for (const raw of executions) {
      const { execution, type } = raw;
      runs.push({ id: execution?.workflowId ?? '', runId: execution?.runId ?? '', workflow: type?.name ?? '', raw });
    }
    if (runs.length >= enough) break;
  }
  return runs;
}

/** The durable calls that are open as standalone activities. A server without those makes a run of each. */
export async function openCalls(
  server: TemporalServer,
  service: string,
): Promise<{ id: string; runId: string; activity: string }[]> {
  if (!(await server.describe()).standaloneActivities) return [];
  const { client, namespace } = server;
  const query = `TaskQueue IN (${activityQueuesOf(service).map(quoted).join(', ')}) AND ExecutionStatus = "Running"`;
  const calls = [];
  const pages = pagesOf((nextPageToken) =>
    server.ask(() =>
      client.workflowService.listActivityExecutions({ namespace, query, pageSize: PAGE_SIZE, nextPageToken }),
    ),
  );
  for await (const { executions } of pages) {
    for (const { activityId, runId, activityType } of executions)
      calls.push({ id: activityId ?? '', runId: runId ?? '', activity: activityType?.name ?? '' });
  }
  return calls;
}

/** A run's history, which is empty when Temporal has no such run. */
export async function* eventsOf(
  server: TemporalServer,
  { id: workflowId, runId }: RunKey,
): AsyncGenerator<HistoryEvent> {
  const { client, namespace } = server;
  const request = { namespace, execution: { workflowId, runId } };
  const pages = pagesOf((nextPageToken) =>
    server.ask(() => client.workflowService.getWorkflowExecutionHistory({ ...request, nextPageToken })),
  );
  try {
    for await (const { history } of pages) yield* history?.events ?? [];
  } catch (error) {
    ignoringMissing(error);
  }
}

/** A run's first argument, unsealed. */
export async function argumentOf(server: TemporalServer, run: RunKey): Promise<Payload | undefined> {
  const payloads = (await server.ask(() => startOf(server, run.id, run.runId)))?.input?.payloads ?? [];
  return (await server.unseal(payloads.slice(0, 1)))[0];
}

/** Any client can write to a queue, so this is undefined for a payload that is not plain JSON. */
export function plainValue(payload: Payload | undefined): unknown {
  try {
    return JSON.parse(plainText(payload) ?? '');
  } catch {
    return undefined;
  }
}

/** The references at any depth of one of Temporal's messages. */
export function referencesIn(message: unknown): Payload[] {
  if (typeof message !== 'object' || message === null || message instanceof Uint8Array) return [];
  return isReference(message) ? [message] : Object.values(message).flatMap(referencesIn);
}

/**
 * The payloads at any depth of one of Temporal's messages, unsealed. The server's and the SDK's own are never sealed.
 * A reference stays one.
 */
export async function payloadsIn(server: TemporalServer, message: unknown): Promise<Payload[]> {
  if (typeof message !== 'object' || message === null || message instanceof Uint8Array) return [];
  const { metadata, data } = message as Payload;
  if (!(data instanceof Uint8Array)) {
    const payloads: Payload[] = [];
    for (const member of Object.values(message))
      if (typeof member === 'object') payloads.push(...(await payloadsIn(server, member)));
    return payloads;
  }
  const isSealed = new TextDecoder().decode(metadata?.encoding) === 'binary/backplane-sealed';
  return isSealed ? server.unseal([message]) : [message];
}

/** Reads from the store what the references among unsealed payloads stand for. */
export function withStored(server: TemporalServer, payloads: readonly Payload[]): Promise<Payload[]> {
  return Promise.all(payloads.map(async (each) => (isReference(each) ? (await server.unseal([each]))[0]! : each)));
}

/** Text as a literal of Temporal's list filter. */
export function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, '\\$&')}"`;
}

/** Temporal's SQL stores match no escaped character, so a prefix is cut before the first, and its caller checks the rest. */
export function queryOf(service: string, { workflow, status, prefix, since, until }: RunFilter): string {
  const [stem] = prefix?.split(/["\\]/) ?? [];
  const conditions = [
    `TaskQueue IN (${queuesOf(service).map(quoted).join(', ')})`,
    `WorkflowType != ${quoted(MAILBOX_WORKFLOW)}`,
    workflow && `WorkflowType = ${quoted(workflow)}`,
    status && `ExecutionStatus = ${quoted(STATUS_NAMES[status])}`,
    stem && `WorkflowId STARTS_WITH ${quoted(stem)}`,
    since && `StartTime >= ${quoted(since)}`,
    until && `StartTime < ${quoted(until)}`,
  ];
  return conditions.filter(Boolean).join(' AND ');
}

/** All that is open on a service's queues. Unlike `queryOf`, it includes the mailboxes. */
export function openQueryOf(service: string): string {
  return `TaskQueue IN (${queuesOf(service).map(quoted).join(', ')}) AND ExecutionStatus = "Running"`;
}

/** Temporal reports a damaged page token as a fault of its own, so each one carries a checksum. */
export function pageOf(token: Uint8Array): string | undefined {
  return token.length > 0
    ? `${Buffer.from(token).toString('base64url')}.${hash('sha256', token).slice(0, 6)}`
    : undefined;
}

export function tokenOf(page: string | undefined): Uint8Array | undefined {
  if (!page) return undefined;
  const token = Buffer.from(page.split('.')[0] ?? '', 'base64url');
  return pageOf(token) === page ? token : refuse('bad-request', 'page must be the "next" of an earlier answer');
}
