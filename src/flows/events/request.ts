// Reads an operator's request to send an event.
import { hash } from 'node:crypto';
import { refuse } from '../../common/failure.ts';
import { helperFor, poolForBytes } from '../../common/helper-threads.ts';
import { canonical, isObject } from '../../common/json.ts';
import { bytesOf, jsonOf, LARGE_BYTES, unwrap } from '../json.ts';
import { InputDecoder } from '../public/decoder.ts';
import { asId } from '../triggers/event-schema.ts';
import type { EventRequest } from './events.ts';

type Parts = Pick<EventRequest, 'key' | 'body' | 'digest'>;

const inThread = helperFor<{ partsOf: typeof partsOf }>(new URL('./request.js', import.meta.url));

/** Takes the JSON of `{ key, body }`. */
export async function readRequest(json: Uint8Array, maxContainers: number): Promise<Parts> {
  if (json.length <= LARGE_BYTES) return partsOf(json, maxContainers);
  return inThread(poolForBytes(json.length), 'partsOf', json, maxContainers);
}

export function partsOf(bytes: Uint8Array, maxContainers: number): Parts {
  const decoder = new InputDecoder({ part: 'body', schema: undefined, maxContainers });
  const request = unwrap(decoder.readHere({ as: 'json', bytes }));
  const { key: given, body = {}, ...others } = isObject(request) ? request : {};
  if (given === undefined || Object.keys(others).length > 0)
    refuse('bad-request', 'the request must be such as { "key": "order-7", "body": { "paid": true } }');
  const key = asId(given) ?? refuse('bad-request', 'the key must be a number, or text that is not empty');
  return { key, body: bytesOf(jsonOf(body)), digest: hash('sha256', canonical(body), 'base64url').slice(0, 16) };
}
