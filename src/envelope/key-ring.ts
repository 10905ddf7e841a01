// The keys for sealing. What is sealed begins with a header that names its key: 0x01, and the first eight bytes of the
// key's SHA-256.
import { hash } from 'node:crypto';

export const KEY_HEADER_BYTES = 9;

const LOCAL_KEY = 0x01;

export interface Key {
  readonly secret: Uint8Array;
  readonly header: Buffer;
}

export class KeyRing {
  /** The one that seals. Any of them opens. */
  readonly current: Key | undefined;
  readonly #keys: readonly Key[];

  constructor(secrets: readonly Uint8Array[]) {
    this.#keys = secrets.map(keyOf);
    this.current = this.#keys[0];
  }

  /** The key that `sealed` names. `subject` begins the error's sentence. */
  for(sealed: Uint8Array, subject: string): Key {
    const header = Buffer.from(sealed.subarray(0, KEY_HEADER_BYTES));
    if (header[0] !== LOCAL_KEY)
      throw new Error(`${subject} is not sealed with a local key, and Riser has no Vault mode`);
    const key = this.#keys.find((each) => each.header.equals(header));
    if (key) return key;
    const variable = `BACKPLANE_TEMPORAL_ENCRYPTION_${this.current ? 'PREVIOUS' : 'KEY'}`;
    throw new Error(`${subject} is sealed with a key (id ${header.toString('hex', 1)}) that must be in ${variable}`);
  }
}

function keyOf(secret: Uint8Array): Key {
  const id = hash('sha256', secret, 'buffer').subarray(0, KEY_HEADER_BYTES - 1);
  return { secret, header: Buffer.concat([Buffer.of(LOCAL_KEY), id]) };
}
