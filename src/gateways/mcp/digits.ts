// The MCP library parses and writes JSON itself, which would round a long number. So on the way into the library such a
// number becomes a marked string, and on the way out of it a number again.
import { randomUUID } from 'node:crypto';
import { quoteLongNumbers } from '../../schema/decoding/json-text.ts';

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([\\d.eE+-]+)"`, 'g');

export function markDigits(json: string): string {
  return quoteLongNumbers(json, MARK);
}

export function unmarkDigits(json: string): string {
  return json.replace(MARKED, '$1');
}
