import {
  create,
  createFileRegistry,
  type DescMessage,
  fromBinary,
  fromJson,
  type JsonValue,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import * as wkt from '@bufbuild/protobuf/wkt';
import { loadSync } from '@grpc/proto-loader';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readMessage } from '../../src/gateways/grpc/answer.ts';
import { methodsOf, unpackTypes } from '../../src/gateways/grpc/methods.ts';
import { field, inRepository, varint } from './support.ts';

const definitions = loadSync(inRepository('test/gateways/fixtures/kinds.proto'), { keepCase: true });
const { fileDescriptorProtos } = definitions['kinds.v1.Kinds'] as { fileDescriptorProtos: Buffer[] };
const files = () => fileDescriptorProtos.map((bytes) => fromBinary(wkt.FileDescriptorProtoSchema, bytes));
const registry = unpackTypes(methodsOf({ services: [], files: files() }).types);
const Kinds = registry.getMessage('kinds.v1.Kinds') as DescMessage;

const read = (bytes: Uint8Array, type = Kinds) => readMessage(type, Buffer.from(bytes), { registry });
const any = (type: string, ...value: Uint8Array[]) => field(18, field(1, `x/${type}`), field(2, ...value));
const double = (number: number, value: number) => new BinaryWriter().tag(number, WireType.Bit64).double(value).finish();

const { kinds } = fc.letrec((tie) => ({
  kinds: fc.record(
    {
      signedBig: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
      unsignedBig: fc.bigInt(0n, 2n ** 64n - 1n).map(String),
      small: fc.integer(),
      ratio: fc.double().map((value) => (Number.isFinite(value) ? value : String(value))),
      blob: fc.base64String(),
      colour: fc.nat(3),
      children: fc.oneof({ maxDepth: 2 }, fc.constant([]), fc.array(tie('kinds'), { maxLength: 2 })),
      counts: fc.dictionary(fc.string(), fc.nat(2)),
      maybe: fc.nat(1),
      left: fc.string({ unit: 'grapheme' }),
      at: fc
        .date({ min: new Date('0001-01-01'), max: new Date('9999-01-01'), noInvalidDate: true })
        .map((at) => at.toJSON()),
      span: fc.nat().map((ms) => `${ms / 1000}s`),
      free: fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 })),
      anything: fc.jsonValue({ maxDepth: 2 }),
      mask: fc.constantFrom('', 'signedBig,at'),
      wrapped: fc.nat(1),
      packed: fc.constantFrom(
        {},
        { '@type': 'x/kinds.v1.Order', code: 7 },
        { '@type': 'x/google.protobuf.Duration', value: '1s' },
      ),
    },
    { requiredKeys: [] },
  ),
}));
const messages = kinds.map((json) => toBinary(Kinds, fromJson(Kinds, json as JsonValue, { registry })));

test("a sound message, or the merger of several, reads as it does with protobuf's library", () => {
  const merged = fc
    .array(fc.oneof(messages, fc.constant(varint(11, 0))), { maxLength: 3 })
    .map((all) => Buffer.concat(all));
  const property = fc.property(merged, (bytes) => {
    const { json, mismatches } = read(bytes);
    expect(JSON.parse(JSON.stringify(json))).toEqual(
      JSON.parse(toJsonString(Kinds, fromBinary(Kinds, bytes), { registry })),
    );
    expect(mismatches).toEqual([]);
  });
  fc.assert(property, { seed: 19, numRuns: 200 });
});

test('so does a large message of proto2, with packed lists', () => {
  const type = wkt.FileDescriptorProtoSchema;
  const sourceCodeInfo = create(wkt.SourceCodeInfoSchema, { location: [{ path: [4, -1, 300], span: [0] }] });
  const message = { ...wkt.file_google_protobuf_descriptor.proto, sourceCodeInfo };
  expect(read(toBinary(type, message), type)).toEqual({
    json: JSON.parse(toJsonString(type, message)),
    mismatches: [],
  });
});

test('no damage to a message makes the reader fail', () => {
  const property = fc.property(
    messages,
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 }),
    (bytes, changes) => {
      for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
      expect(JSON.stringify(read(bytes).json)).toMatch(/^\{/);
    },
  );
  fc.assert(property, { seed: 19, numRuns: 500 });
});

test.for<[string, Uint8Array, object, string]>([
  [
    'an unknown Any',
    field(7, any('New', varint(1, 1))),
    { children: [{ packed: { '@type': 'x/New', value: 'CAE=' } }] },
    '/children/0/packed',
  ],
  [
    'one in a known Any',
    any('kinds.v1.Kinds', any('New')),
    { packed: { '@type': 'x/kinds.v1.Kinds', packed: { '@type': 'x/New', value: '' } } },
    '/packed/packed',
  ],
  [
    'a damaged Any',
    any('kinds.v1.Order', Buffer.from([8])),
    { packed: { '@type': 'x/kinds.v1.Order', value: 'CA==' } },
    '/packed',
  ],
  ['text in Latin-1', field(10, Buffer.from('café', 'latin1')), { left: 'Y2Fm6Q==' }, '/left'],
  ['a time after 9999', field(12, varint(1, 2 ** 40)), { at: { seconds: String(2 ** 40) } }, '/at'],
  ['a duration with two signs', field(13, varint(1, 1), varint(2, -1)), { span: { seconds: '1', nanos: -1 } }, '/span'],
  [
    'NaN in a Struct',
    field(14, field(1, field(1, 'a/b'), field(2, double(2, Number.NaN)))),
    { free: { 'a/b': 'NaN' } },
    '/free/a~1b',
  ],
  ['an empty Value', field(15), { anything: null }, '/anything'],
  ['a mask in camel case', field(16, field(1, 'signedBig')), { mask: { paths: ['signedBig'] } }, '/mask'],
  ['text for a number', field(3, 'seven'), { small: 'seven' }, '/small'],
  ['a number for a message', varint(7, 5), { children: [5] }, '/children/0'],
  ['a number for a map', varint(8, 5), { counts: [5] }, '/counts'],
  ['a message that is cut off', Buffer.from([10 * 8 + 2, 9, 1]), {}, ''],
])('%s is passed on and listed, and costs no other field', ([, bytes, json, path]) => {
  expect(read(Buffer.concat([varint(9, 1), bytes]))).toEqual({
    json: { maybe: 1, ...json },
    mismatches: [{ path, message: expect.any(String) }],
  });
});

test('a message that nests without end is read to a depth of 100', () => {
  const { mismatches } = read(
    Array.from({ length: 3000 }).reduce<Uint8Array>((inner) => field(7, inner), Buffer.alloc(0)),
  );
  expect(mismatches.map(({ path }) => path)).toEqual(['/children/0'.repeat(100)]);
});

test('unknown fields stand under their numbers', () => {
  const group = Buffer.from([0xfb, 1, 8, 1, 0xfc, 1]);
  const bytes = Buffer.concat([varint(29, 1), varint(29, 2n ** 60n), field(7, field(30, 'next')), group]);
  expect(read(bytes)).toEqual({
    json: { '#29': [1, String(2n ** 60n)], children: [{ '#30': btoa('next') }], '#31': 'CAE=' },
    mismatches: [],
  });
});

test('a group is read, and a required field that an Any lacks is listed', () => {
  const { GROUP, INT32 } = wkt.FieldDescriptorProto_Type;
  const fields = [
    { name: 'id', jsonName: 'id', number: 1, type: INT32, label: wkt.FieldDescriptorProto_Label.REQUIRED },
    { name: 'inner', jsonName: 'inner', number: 2, type: GROUP, typeName: '.Old' },
  ];
  const file = create(wkt.FileDescriptorProtoSchema, {
    name: 'old.proto',
    messageType: [{ name: 'Old', field: fields }],
  });
  const options = { registry: createFileRegistry(file, () => undefined) };
  expect(readMessage(Kinds, any('Old', Buffer.from([19, 8, 0, 20])), options)).toEqual({
    json: { packed: { '@type': 'x/Old', inner: { id: 0 } } },
    mismatches: [{ path: '/packed/id', message: 'is required' }],
  });
});

test('a method is idempotent by its level, or by being a GET over HTTP', () => {
  const http = (verb: number) => field(72_295_728, field(verb, '/v1/a'));
  const isIdempotent = (options: Uint8Array) => {
    const all = files();
    all.flatMap(({ service }) => service)[0].method[0].options = fromBinary(wkt.MethodOptionsSchema, options);
    return methodsOf({ services: ['kinds.v1.Mirror'], files: all }).candidates[0].relay().isIdempotent;
  };
  const options = [varint(34, 0), varint(34, 1), varint(34, 2), http(2), http(4)];
  expect(options.map(isIdempotent)).toEqual([false, true, true, true, false]);
});
