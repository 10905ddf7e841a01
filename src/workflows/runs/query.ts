import { hash } from 'node:crypto';
import type { RunFilter, RunStatus } from '../../resources/runs.ts';
import { queuesOf } from '../../host/temporal/queues.ts';
import { refuse } from '../temporal-requests.ts';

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

/** Text as a literal of Temporal's list filter. */
export function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, '\\$&')}"`;
}

/** Temporal's SQL stores match no escaped character, so a prefix is cut before the first, and its caller checks the rest. */
export function queryOf(service: string, { workflow, status, prefix, since, until }: RunFilter): string {
  const [stem] = prefix?.split(/["\\]/) ?? [];
  const conditions = [
    `TaskQueue IN (${queuesOf(service).map(quoted).join(', ')})`,
    workflow && `WorkflowType = ${quoted(workflow)}`,
    status && `ExecutionStatus = ${quoted(STATUS_NAMES[status])}`,
    stem && `WorkflowId STARTS_WITH ${quoted(stem)}`,
    since && `StartTime >= ${quoted(since)}`,
    until && `StartTime < ${quoted(until)}`,
  ];
  return conditions.filter(Boolean).join(' AND ');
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
