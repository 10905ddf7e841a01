import type { Payload } from '@temporalio/common';
import { parseExactly } from '../../common/exact-json.ts';
import { canonical } from '../../common/json.ts';
import { readCall } from '../../envelope/payloads.ts';
import type { Schema } from '../../schema/contract.ts';
import { prepareInput } from '../../schema/prepare-input.ts';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Spacing, the order of keys, the envelope, and which of its names a renamed field has make no difference. */
export function compare(first: Payload, second: Payload, schema: Schema = true): boolean {
  const textOf = (input: Uint8Array): string => {
    const value = parseExactly(utf8.decode(input) || '{}', true);
    prepareInput(schema, value);
    return canonical(value);
  };
  try {
    const [one, other] = [readCall(first).call.payload, readCall(second).call.payload];
    return Buffer.compare(one, other) === 0 || textOf(one) === textOf(other);
  } catch {
    // What cannot be read as JSON equals only its own bytes.
    return false;
  }
}
