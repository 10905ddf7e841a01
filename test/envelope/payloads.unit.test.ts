import { fileURLToPath } from 'node:url';
import { runInNewContext } from 'node:vm';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { buildSync } from 'esbuild';
import fc from 'fast-check';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';
import { binaryCallPayload, callPayload } from '../../src/envelope/call-writer.ts';
import {
  callFromBinary,
  callFromJson,
  readCall,
  readResult,
  readRunRequest,
  resultSize,
  writeCall,
  writeResult,
  writeRunResponse,
} from '../../src/envelope/payloads.ts';

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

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

test("the gRPC port's messages are read and written as proto/ defines them", () => {
  const root = protobuf.loadSync(inRepository('proto/backplane.proto'));
  const encode = (name: string, value: object) => Buffer.from(root.lookupType(name).encode(value).finish());
  const trace = { traceparent: `00-${'1'.repeat(32)}-${'2'.repeat(16)}-01` };
  const property = fc.property(call, fc.integer({ min: 1 }), fc.nat(20_000), (fields, attempt, length) => {
    const sent = { ...fields, attempt, key: 'run/send', trace };
    const read = readRunRequest(encode('RunRequest', { call: sent }))!;
    expect({ ...read, payload: Buffer.from(read.payload) }).toEqual(sent);
    const payload = Buffer.alloc(length, 1);
    expect(encode('RunResponse', { result: { payload } }).equals(writeRunResponse(payload))).toBe(true);
  });
  fc.assert(property, { seed: 1 });
  expect(readRunRequest(Buffer.of())).toBeUndefined();
  expect(readRunRequest(Buffer.of(10, 2, 10, 5))).toBeUndefined();
});

test.for(['{"a":"é😀"}', Buffer.alloc(100_001, 'é😀?')])('a call has the same bytes without Buffer (%#)', (payload) => {
  const entryPoints = [inRepository('src/envelope/call-writer.ts')];
  const [bundle] = buildSync({ entryPoints, bundle: true, write: false, globalName: 'writer' }).outputFiles;
  const inSandbox = runInNewContext(`${bundle!.text}; writer.callPayload`, { TextEncoder, btoa });
  const sent = { activity: 'shop.Pay', payload, step: 'é', metadata: {} };
  const expected = `{"activity":"shop.Pay","payload":"${Buffer.from(payload).toString('base64')}","step":"é","metadata":{}}`;
  for (const write of [callPayload, inSandbox]) expect(Buffer.from(write(sent).data).toString()).toBe(expected);
});

test('a call that is written as binary reads as the same call in JSON does, and so does its result', () => {
  const trace = { traceparent: `00-${'1'.repeat(32)}-${'2'.repeat(16)}-01` };
  const call = {
    activity: 'shop.Echo',
    payload: '{"é":1}',
    binding: 'order',
    step: 'a[1]',
    metadata: { k: 'v' },
    trace,
  };
  const [binary, json] = [binaryCallPayload(call), callPayload(call)].map(readCall);
  expect({ ...binary.call, payload: Buffer.from(binary.call.payload) }).toEqual(json.call);
  expect(Buffer.from(readResult(writeResult(binary.encoding, Buffer.from('[1]')))).toString()).toBe('[1]');
});
