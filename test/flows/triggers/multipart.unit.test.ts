import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodedFile } from '../../../dist/flows/public/multipart.js';

const ENCODERS = {
  binary: (bytes: Buffer) => bytes.toString('latin1'),
  base64: (bytes: Buffer) => bytes.toString('base64').replace(/.{10}/g, '$&\r\n'),
  'quoted-printable': (bytes: Buffer) => bytes.toString('hex').replace(/../g, '=$&').replace(/.{9}/g, '$&=\r\n'),
};

test.for(Object.entries(ENCODERS))('a file in %s is read whole, wherever its chunks end', async ([name, encode]) => {
  const property = fc.asyncProperty(fc.uint8Array(), fc.integer({ min: 1, max: 9 }), async (bytes, size) => {
    const chunks = encode(Buffer.from(bytes)).match(new RegExp(`[^]{1,${size}}`, 'g')) ?? [];
    const sent = Readable.from(chunks.map((chunk) => Buffer.from(chunk, 'latin1')));
    expect(await buffer(decodedFile(sent, name))).toEqual(Buffer.from(bytes));
  });
  await fc.assert(property, { seed: 1 });
});

test('base64 may be padded piece by piece, and is refused with any other character', async () => {
  const read = (text: string) => buffer(decodedFile(Readable.from([Buffer.from(text)]), 'base64'));
  expect(String(await read('aGk=\r\naA==\r\naGk'))).toBe('hihhi');
  await expect(read('!!no*t')).rejects.toThrow('is not the base64');
});
