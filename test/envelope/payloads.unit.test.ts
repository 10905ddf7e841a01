import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  callFromBinary,
  callFromJson,
  readCall,
  readResult,
  resultSize,
  writeCall,
  writeResult,
} from '../../src/envelope/payloads.ts';

const text = fc.string({ unit: 'grapheme' });
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const call = fc.record({
  activity: text,
  payload: bytes,
  binding: text,
  step: text,
  metadata: fc.dictionary(text, text),
});

test('a call survives its JSON form', () => {
  fc.assert(
    fc.property(call, (sent) => {
      expect(readCall(writeCall(sent)).call).toMatchObject(sent);
    }),
    { seed: 1 },
  );
});

test('a call is read from its binary form, whatever unknown fields stand in it', () => {
  const property = fc.property(call, fc.integer({ min: 9, max: 5000 }), (sent, unknown) => {
    const writer = new BinaryWriter();
    const field = (number: number) => writer.tag(number, WireType.LengthDelimited);
    field(1).string(sent.activity).tag(unknown, WireType.Varint).int64(-1);
    field(2).bytes(sent.payload).tag(unknown, WireType.Bit64).double(1);
    field(4).string(sent.binding).tag(6, WireType.Varint).int32(2);
    field(5).string(sent.step);
    field(unknown).string('later');
    for (const [key, value] of Object.entries(sent.metadata)) {
      field(8).fork();
      field(1).string(key);
      field(2).string(value).join();
    }
    expect(callFromBinary(Buffer.from(writer.finish()))).toMatchObject(sent);
  });
  fc.assert(property, { seed: 1 });
});

test('a result survives, and its size is never underestimated', () => {
  const property = fc.property(fc.uint8Array({ minLength: 1 }), (output) => {
    expect([...readResult(writeResult('json/protobuf', output))]).toEqual([...output]);
    for (const encoding of ['json/plain', 'json/protobuf', 'binary/protobuf'] as const) {
      const { data, metadata } = writeResult(encoding, output);
      const metadataSize = Object.entries(metadata ?? {}).reduce(
        (sum, [key, value]) => sum + key.length + value.length + 6,
        0,
      );
      expect(resultSize(encoding, output.length)).toBeGreaterThanOrEqual(data!.length + metadataSize + 5);
    }
  });
  fc.assert(property, { seed: 1 });
});

test.for(['Pz8+fg==', 'Pz8+fg', 'Pz8-fg'])('protojson allows the bytes %s', (payload) => {
  expect(Buffer.from(callFromJson(Buffer.from(JSON.stringify({ payload, step: null }))).payload).toString()).toBe(
    '??>~',
  );
});
