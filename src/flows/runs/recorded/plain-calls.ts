// A step's arguments, result and failure as the default converters of Temporal's SDKs have them.
import { base64Encode } from '@bufbuild/protobuf/wire';
import { ApplicationFailure, type Payload, TimeoutFailure } from '@temporalio/workflow';
import { packed } from '../../json-parts.ts';
import { parseValue, Raw, unwrap } from '../../json.ts';
import type { Target } from '../../plan.ts';
import { toPayload } from './protocol.ts';

const utf8 = new TextDecoder();

/** The call has succeeded, and may have taken effect. */
export class UnreadableResult extends Error {}

export function plainArguments(input: unknown): Payload[] {
  return (unwrap(input) as unknown[]).map((value) => toPayload(packed(value)));
}

/** No result is null, and bytes are base64, as everywhere in a flow. */
export function plainResult({ queue, activity }: Target, result: Payload | undefined): unknown {
  const encoding = utf8.decode(result?.metadata?.encoding);
  const data = result?.data ?? new Uint8Array();
  if (!result || encoding === 'binary/null') return null;
  if (encoding === 'binary/plain') return base64Encode(data);
  const lead = `${queue}.${activity}: its result`;
  if (encoding !== 'json/plain' && encoding !== 'json/protobuf')
    throw new UnreadableResult(`${lead} is encoded as "${encoding}", and a flow reads only JSON and bytes`);
  try {
    // Python writes NaN, so it is parsed at once: later, the failure would be some other step's.
    return new Raw(data, parseValue(utf8.decode(data)));
  } catch {
    throw new UnreadableResult(`${lead} is not valid JSON`);
  }
}

/** Names the callee, which a plain worker's message does not, and gives what it threw before the causes of that. */
export function plainFailure({ queue, activity }: Target, error: unknown): string {
  const said: string[] = [];
  for (let link = (error as Error).cause ?? error; link instanceof Error; link = link.cause) {
    const type = link instanceof ApplicationFailure && link.type !== 'Error' ? link.type : undefined;
    if (link instanceof TimeoutFailure) said.push(`it timed out (${link.timeoutType})`);
    else said.push(type ? `${type}: ${link.message}` : link.message);
  }
  return `${queue}.${activity}: ${said.join('; caused by ')}`;
}
