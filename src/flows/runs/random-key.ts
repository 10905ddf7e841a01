import { randomFillSync } from 'node:crypto';

const KEY_BYTES = 16;
const batch = Buffer.allocUnsafeSlow(1024 * KEY_BYTES);
let used = batch.length;

/** As random as a UUID, which is built from twenty pieces and takes several times as long. */
export function randomRunKey(): string {
  if (used === batch.length) {
    randomFillSync(batch);
    used = 0;
  }
  return batch.toString('hex', used, (used += KEY_BYTES));
}
