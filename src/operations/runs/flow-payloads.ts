// Reads the payloads of a flow's run for a listing. What is too large for the main thread stays `Raw`.
import type { Payload } from '@temporalio/common';
import { isObject, mapMembers } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { readCall, readResult } from '../../envelope/payloads.ts';
import { Raw } from '../../flows/json.ts';
import { messageIn } from '../../flows/runs/large-values.ts';
import { hasSpans } from '../../flows/runs/recorded/protocol.ts';
import { jsonIn, MAX_SHOWN_BYTES, tooLargeToShow } from '../../host/shown-payloads.ts';
import type { Role } from '../../schema/contract.ts';
import { isStoredId } from '../../schema/upload.ts';
import type { Attributes } from '../../temporal/history.ts';

/** The payload must have been opened. */
export async function flowValueOf(payload: Payload | undefined, role: Role = 'input'): Promise<unknown> {
  if (!payload) return undefined;
  if (!hasSpans(payload) && (payload.data?.length ?? 0) <= MAX_SHOWN_BYTES) return jsonIn(payload, role);
  if (!payload.metadata?.messageType) return messageIn(payload);
  return new Raw(role === 'input' ? readCall(payload).call.payload : readResult(payload));
}

export function holdsRaw(value: unknown): boolean {
  return value instanceof Raw || (typeof value === 'object' && value !== null && Object.values(value).some(holdsRaw));
}

/** A copy in which each `Raw` has given way to its size. */
export function withoutRaw(value: unknown): unknown {
  return value instanceof Raw ? tooLargeToShow(value.size) : mapMembers(value, withoutRaw);
}

/** A copy without the ids of `ReleasedRef`s, by which their values could be fetched as files, with nothing masked. */
export function withoutReleasedIds(value: unknown): unknown {
  if (!isObject(value)) return mapMembers(value, withoutReleasedIds);
  const key = ['stored', 'pieces'].find((name) =>
    [value[name]].flat().some((id) => typeof id === 'string' && isStoredId(id)),
  );
  return mapMembers(key ? { ...value, [key]: MASK } : value, withoutReleasedIds);
}

/** The id of a step's call ends with its label, then in a retry with the round, and then for an undo with `undo`. */
export function labelInId({ activityId, workflowId }: Attributes): string | undefined {
  return (activityId ?? workflowId)
    ?.replace(/(?:\/\d+)?(?:\/undo)?$/, '')
    .split('/')
    .at(-1);
}
