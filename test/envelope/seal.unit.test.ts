import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SEALING_BYTES, SealingCodec } from '../../src/envelope/seal.ts';
import { PlatformCodec } from '../backplane/support/temporal-side.ts';
import { envelope } from '../backplane/support/wire.ts';
import type { Json } from '../support/riser.ts';

const [key, older] = [randomBytes(32), randomBytes(32)];
const riser = new SealingCodec({ keys: [key, older], isRequired: false });
const platform = new PlatformCodec(key.toString('base64'));
const payload = envelope('ActivityCall', { payload: 'e30=' });

const hex = (bytes: Uint8Array = new Uint8Array()) => Buffer.from(bytes).toString('hex');
const contentOf = ({ metadata, data }: Json) => [Object.keys(metadata), hex(metadata.encoding), hex(data)];

test('the sealed bytes are those of an independent implementation, and each opens what the other seals', async () => {
  const property = fc.asyncProperty(
    fc.string(),
    fc.uint8Array({ maxLength: 2000, size: 'max' }),
    async (encoding, data) => {
      const original = { metadata: { encoding: Buffer.from(encoding) }, data };
      const [sealed]: Json[] = await riser.encode([original]);
      expect(contentOf(sealed)).toEqual(contentOf(await platform.seal(original, sealed.data.subarray(9, 21))));
      expect(sealed.data.length - data.length).toBeLessThan(SEALING_BYTES);
      const opened = [...(await platform.decode([sealed])), ...(await riser.decode(await platform.encode([original])))];
      expect(opened.map(contentOf)).toEqual([original, original].map(contentOf));
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 50 });
});

test('no nonce is used twice', async () => {
  const [first, second] = await riser.encode([payload, payload]);
  expect(first?.data?.subarray(9, 21)).not.toEqual(second?.data?.subarray(9, 21));
});

test('a previous key opens, and an unknown one is named by its id', async () => {
  const sealedWith = (secret: Buffer) => new PlatformCodec(secret.toString('base64')).encode([payload]);
  expect((await riser.decode(await sealedWith(older))).map(contentOf)).toEqual([contentOf(payload)]);
  await expect(riser.decode(await sealedWith(randomBytes(32)))).rejects.toThrow(/id [\da-f]{16}.*_PREVIOUS/);
});

test('a change to any byte, or a cut at any, is refused', async () => {
  const [{ metadata, data }]: Json = await riser.encode([payload]);
  for (let at = 0; at < data.length; at++) {
    for (const damaged of [data.with(at, data[at] ^ 1), data.subarray(0, at)]) {
      await expect(riser.decode([{ metadata, data: damaged }])).rejects.toThrow(/sealed/);
    }
  }
});

test('an unsealed payload passes, unless encryption is required', async () => {
  expect(await riser.decode([payload])).toEqual([payload]);
  await expect(new SealingCodec({ keys: [key], isRequired: true }).decode([payload])).rejects.toThrow('not sealed');
});
