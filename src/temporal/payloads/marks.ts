// A header by which Riser's own callers say that they can read the store, so that the answer may be a reference.
import type { Info } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { Holder } from '../../store/files.ts';
import { headerWith } from '../headers.ts';
import { idPart, textInHeader } from '../names.ts';

export const STORE_HEADER = 'riser-store';

export interface Mark {
  /** The caller takes a reference from `EARLY_BYTES`, and not only for what Temporal would refuse. */
  readonly isEarly: boolean;
}

export function markHeader(service: string, { isEarly }: Mark): Payload {
  return headerWith(isEarly ? { service, early: '1' } : { service });
}

/** A workflow may hand its headers on to another service, so the mark names the one that it is for. */
export function markIn(headers: Record<string, Payload> | null | undefined, service: string): Mark | undefined {
  const header = headers?.[STORE_HEADER];
  if (textInHeader(header, 'service') !== service) return undefined;
  return { isEarly: textInHeader(header, 'early') !== undefined };
}

const FLOW_TYPE = /^Riser(?:Flow|FlowStep|Mailbox)$/;

/** Whether a workflow runs a flow, or holds events for one. Its payloads are stored early, and only hosts read them. */
export function isOfFlows(workflowType: string | undefined): boolean {
  return FLOW_TYPE.test(workflowType ?? '');
}

/** As `isOfFlows`, where only the workflow's id is known. */
export function hasIdOfFlows(workflowId: string, service: string): boolean {
  const [kind, part] = workflowId.split('/', 2);
  return (kind === 'flow' || kind === 'hook' || kind === 'event') && part === idPart(service);
}

/** The mark of an activity's caller. A flow whose task an earlier release has run has set none. */
export function markOfTask(info: Info, headers: Record<string, Payload>, service: string): Mark | undefined {
  const isOfOwnFlow = isOfFlows(info.workflowType) && hasIdOfFlows(info.workflowExecution!.workflowId, service);
  return isOfOwnFlow ? { isEarly: true } : markIn(headers, service);
}

export function holderOfTask({ workflowExecution, activityId }: Info): Holder {
  return workflowExecution
    ? { kind: 'workflow', id: workflowExecution.workflowId }
    : { kind: 'activity', id: activityId };
}
