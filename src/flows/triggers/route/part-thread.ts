// Decodes a body, a query or a message in a helper thread.
import { remember } from '../../../schema/memo.ts';
import { bytesOf, jsonOf, Raw } from '../../json.ts';
import { PartReader, type PartSpec, type Sent } from './fields.ts';

const MAX_READERS = 1000;
const readers = new Map<number, PartReader>();

/** Gives the value's JSON, or nothing if that is the very bytes that were sent. */
export function read(id: number, spec: PartSpec, sent: Sent): Uint8Array | undefined {
  if (readers.size >= MAX_READERS) readers.clear();
  const value = remember(readers, id, () => new PartReader(spec)).read(sent);
  return value instanceof Raw && 'bytes' in sent && value.json === sent.bytes ? undefined : bytesOf(jsonOf(value));
}
