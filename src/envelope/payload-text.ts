// Any payload as text, which is the form in which arguments, results and heartbeats cross to a plugin's thread and back.
//
// Plain JSON, which nearly all of them are, stands for itself. Any other is a NUL, its metadata as JSON, a line end and
// its data in base64. In a list, a record separator stands before each.
import { isUtf8 } from 'node:buffer';
import type { Payload } from '@temporalio/common';
import { plainPayload } from './payloads.ts';

const WRAPPED = 0x00;
const LINE_END = 0x0a;
const SEPARATOR = 0x1e;
const SEPARATOR_BYTES = Buffer.of(SEPARATOR);
const PLAIN = Buffer.from('json/plain');

export function payloadText(payload: Payload): string {
  return bytesOf(payload).toString();
}

export function payloadFromText(text: Uint8Array | string): Payload {
  const bytes = typeof text === 'string' ? Buffer.from(text) : bufferOf(text);
  if (bytes[0] !== WRAPPED) return plainPayload(bytes);
  const end = bytes.indexOf(LINE_END);
  const entries = JSON.parse(bytes.toString('utf8', 1, end)) as [string, string][];
  // The SDK's converter hands this very array to a handler, so it is a plain one, as a plain worker's is.
  const data = new Uint8Array(Buffer.from(bytes.toString('latin1', end + 1), 'base64'));
  return { metadata: Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64')])), data };
}

export function joinPayloads(payloads: readonly Payload[]): Uint8Array {
  return Buffer.concat(payloads.flatMap((payload) => [SEPARATOR_BYTES, bytesOf(payload)]));
}

export function splitPayloads(joined: Uint8Array): Payload[] {
  const bytes = bufferOf(joined);
  const payloads: Payload[] = [];
  for (let start = 0; start < bytes.length;) {
    const next = bytes.indexOf(SEPARATOR, start + 1);
    const end = next < 0 ? bytes.length : next;
    payloads.push(payloadFromText(bytes.subarray(start + 1, end)));
    start = end;
  }
  return payloads;
}

function bytesOf({ metadata, data }: Payload): Buffer {
  const entries = Object.entries(metadata ?? {});
  const bytes = bufferOf(data);
  const isPlain = entries.length === 1 && metadata?.encoding !== undefined && PLAIN.equals(metadata.encoding);
  if (isPlain && bytes[0] !== WRAPPED && !bytes.includes(SEPARATOR) && isUtf8(bytes)) return bytes;
  const head = JSON.stringify(entries.map(([key, value]) => [key, bufferOf(value).toString('base64')]));
  return Buffer.from(`\0${head}\n${bytes.toString('base64')}`);
}

/** The SDK's protobuf library gives empty bytes as a plain array. */
function bufferOf(bytes: Uint8Array | null | undefined): Buffer {
  return bytes?.length ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : Buffer.alloc(0);
}
