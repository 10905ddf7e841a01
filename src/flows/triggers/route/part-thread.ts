// Decodes a body, a query or a message in a helper thread.
import { MAX_PAYLOAD_BYTES } from '../../../common/limits.ts';
import { remember } from '../../../common/memo.ts';
import { formatBytes } from '../../../common/quantities.ts';
import { CallError } from '../../../envelope/failure.ts';
import { bytesOf, jsonOf, Raw } from '../../json.ts';
import { PartReader, type PartSpec, type Sent } from './fields.ts';

const MAX_READERS = 1000;
const readers = new Map<number, PartReader>();

/** Gives the value's JSON, or nothing if that is the very bytes that were sent. Escapes and defaults may not multiply it. */
export function read(id: number, spec: PartSpec, sent: Sent): Uint8Array | undefined {
  if (readers.size >= MAX_READERS) readers.clear();
  const value = remember(readers, id, () => new PartReader(spec)).read(sent);
  const sentBytes = 'bytes' in sent ? sent.bytes : undefined;
  if (value instanceof Raw && value.json === sentBytes) return undefined;
  const json = jsonOf(value);
  if (json.length <= Math.max(2 * MAX_PAYLOAD_BYTES, 2 * (sentBytes?.length ?? 0))) return bytesOf(json);
  throw new CallError({ code: 'too-large', message: `the ${spec.part} comes to ${formatBytes(json.length)} as JSON` });
}
