// Encrypts payloads in the platform's format: the whole original payload in protobuf, under AES-256-GCM.
//
//   0x01 | key id (8 bytes) | nonce (12) | ciphertext | tag (16)
//
// The first nine bytes and a fixed label are the associated data.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import { KEY_HEADER_BYTES, KeyRing } from './key-ring.ts';
import { isBadReference, isReference } from './references.ts';

export interface Sealing {
  /** Of 32 bytes each. The first encrypts, and any of them decrypts. */
  readonly keys: readonly [Uint8Array, ...Uint8Array[]];
  /** Refuse a payload that is not sealed. */
  readonly isRequired?: boolean;
}

/** An upper bound on what sealing adds to a payload. */
export const SEALING_BYTES = 128;

const ENCODING = Buffer.from('binary/backplane-sealed');
const LABEL = Buffer.from('backplane/temporal-payload');
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const PayloadMessage = proto.temporal.api.common.v1.Payload;

export class SealingCodec implements PayloadCodec {
  readonly #keys: KeyRing;
  readonly #isRequired: boolean;

  constructor({ keys, isRequired = false }: Sealing) {
    this.#keys = new KeyRing(keys);
    this.#isRequired = isRequired;
  }

  /** A reference stands for a payload that was sealed before it was stored. */
  async encode(payloads: Payload[]): Promise<Payload[]> {
    return payloads.map((payload) => (isReference(payload) ? payload : this.#seal(payload)));
  }

  async decode(payloads: Payload[]): Promise<Payload[]> {
    return payloads.map((payload) => {
      if (isSealed(payload)) return this.#open(payload);
      if (this.#isRequired && !isBadReference(payload))
        throw new Error('a payload is not sealed, and this host requires encryption');
      return payload;
    });
  }

  #seal(payload: Payload): Payload {
    const { secret, header } = this.#keys.current!;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', secret, nonce).setAAD(Buffer.concat([header, LABEL]));
    const ciphertext = cipher.update(PayloadMessage.encode(payload).finish());
    const data = Buffer.concat([header, nonce, ciphertext, cipher.final(), cipher.getAuthTag()]);
    return { metadata: { encoding: ENCODING }, data };
  }

  #open(payload: Payload): Payload {
    const data = payload.data ?? new Uint8Array();
    const bodyAt = KEY_HEADER_BYTES + NONCE_BYTES;
    if (data.length < bodyAt + TAG_BYTES) throw new Error('a sealed payload is cut short');
    const { secret, header } = this.#keys.for(data, 'a payload');
    const decipher = createDecipheriv('aes-256-gcm', secret, data.subarray(KEY_HEADER_BYTES, bodyAt))
      .setAAD(Buffer.concat([header, LABEL]))
      .setAuthTag(data.subarray(-TAG_BYTES));
    try {
      const plaintext = decipher.update(data.subarray(bodyAt, -TAG_BYTES));
      decipher.final();
      return PayloadMessage.decode(plaintext);
    } catch {
      throw new Error('a sealed payload is damaged, or has been changed');
    }
  }
}

function isSealed({ metadata }: Payload): boolean {
  return metadata?.encoding !== undefined && ENCODING.equals(metadata.encoding);
}
