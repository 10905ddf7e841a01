// The platform's side of the wire, written from its field tables. Nothing of the host's code or of proto/ is used.
import { Client, credentials, Metadata, type ServiceError } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import type { Json } from '../../support/riser.ts';

const numbers = (type: string) =>
  `default 1 ${type}?, const 2 ${type}?, gt 3 ${type}?, gte 4 ${type}?, lt 5 ${type}?, lte 6 ${type}?, in 7 ${type}[], multipleOf 9 ${type}?`;

/** `name number type`. The type is string unless given; `[]` repeats, `{}` is a map and `?` has presence. */
const TABLES = {
  Time: 'seconds 1 int64, nanos 2 int32',
  ActivityCall:
    'activity 1, payload 2 bytes, trace 3 string{}, binding 4, step 5, attempt 6 int32, key 7, metadata 8 string{}',
  ActivityResult: 'payload 1 bytes',
  CallFailure: 'type 1, retryable 2 bool, retryAfter 3 Time',
  RunRequest: 'call 1 ActivityCall',
  RunResponse: 'result 1 ActivityResult',
  Manifest: 'service 1, version 2, sdkVersion 3, hooks 9 Hook[], activities 10 Activity[], workflows 16 Workflow[]',
  Activity:
    'name 1, input 2 Schema, output 3 Schema, kind 4 int32, startToClose 5 Time, heartbeat 6 Time, retry 7 Retry, description 8',
  Retry: 'attempts 1 uint32',
  Hook: 'name 1, input 2 Schema, output 3 Schema, required 4 bool, timeout 5 Time, description 6',
  Workflow: 'name 1, input 2 Schema, output 3 Schema, description 4',
  InstanceState:
    'id 1, service 2, version 3, address 4, platformPort 5 uint32, startedAt 6 Time, phase 12 int32, transports 14 Transport[], sdkVersion 15',
  Transport: 'name 1, connected 2 bool, error 3',
  Schema: 'id 1 Identity, description 2, fields 3 Field[], strict 5 bool, defs 9 Schema{}',
  Identity: 'namespace 1, name 2, version 3',
  Field:
    'name 1, description 2, nullable 3 bool, required 4 bool, title 23, deprecated 24 bool, secret 26 bool, double 7 Real, ' +
    'int64 9 Whole, uint64 11 Natural, bool 12 Truth, string 13 Text, choice 14 Choice, list 17 List, object 18 Nested, ' +
    'oneOf 28 Variants, ref 29 Ref, map 31 Entries, json 33 Free',
  Real: numbers('double'),
  Whole: numbers('int64'),
  Natural: numbers('uint64'),
  Truth: 'default 1 bool?',
  Text: 'default 1 string?, minLen 4 uint64?, maxLen 5 uint64?, pattern 6 string?, format 9 string?',
  Choice: 'options 1 Option[], default 2 Value, open 3 bool',
  Option: 'value 1 Value',
  Value: 'string 9 string?',
  List: 'items 1 Field[], minItems 2 uint64?, maxItems 3 uint64?, unique 4 bool',
  Nested: 'schema 1 Schema',
  Variants: 'discriminator 1, variants 2 Schema{}',
  Ref: 'name 1',
  Entries: 'valueSchema 1 Schema, valueField 4 Field',
  Free: 'default 1 Value',
  Status: 'code 1 int32, message 2, details 3 Any[]',
  Any: 'typeUrl 1, value 2 bytes',
  HealthRequest: 'service 1',
  HealthResponse: 'status 1 int32',
};

function declaration(field: string) {
  const [name, number, type = 'string'] = field.split(' ');
  const written = type
    .replace(/(.*)\[\]/, 'repeated $1')
    .replace(/(.*)\{\}/, 'map<string, $1>')
    .replace(/(.*)\?/, 'optional $1');
  return `${written} ${name} = ${number};`;
}

const messages = Object.entries(TABLES).map(
  ([name, fields]) => `message ${name} { ${fields.split(', ').map(declaration).join(' ')} }`,
);
const { root } = protobuf.parse(`syntax = "proto3"; ${messages.join('\n')}`);

export function read(name: keyof typeof TABLES, bytes: Uint8Array): Json {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: Number });
}

export function write(name: keyof typeof TABLES, value: object) {
  return Buffer.from(root.lookupType(name).encode(value).finish());
}

export interface RunOptions {
  secrets?: string[];
  deadlineMs?: number;
  call?: object;
}

const same = (bytes: Buffer) => bytes;

/** A caller of the direct runtime. */
export class DirectClient extends Client {
  constructor(address: string) {
    super(address, credentials.createInsecure(), { 'grpc.max_receive_message_length': 16 * 2 ** 20 });
  }

  /** The output, or the status and its `CallFailure`. */
  async run(activity: string, input: unknown = {}, options: RunOptions = {}): Promise<Json> {
    const { error, answer } = await this.start(activity, input, options).ended;
    if (!error) return { code: 0, output: JSON.parse(read('RunResponse', answer).result.payload.toString()) };
    const [trailer] = error.metadata.get('grpc-status-details-bin');
    const details: Json[] = trailer ? read('Status', trailer as Buffer).details : [];
    const detail = details.find(({ typeUrl }) => typeUrl === 'type.googleapis.com/backplane.v1.CallFailure');
    return { code: error.code, message: error.details, failure: detail && read('CallFailure', detail.value) };
  }

  start(activity: string, input: unknown, options: RunOptions = {}) {
    const payload = Buffer.isBuffer(input) ? input : Buffer.from(JSON.stringify(input));
    const request = write('RunRequest', { call: { activity, payload, ...options.call } });
    return this.ask('/backplane.v1.ActivityService/Run', request, options);
  }

  async health(service = '') {
    const { error, answer } = await this.ask('/grpc.health.v1.Health/Check', write('HealthRequest', { service })).ended;
    return error ? { code: error.code } : read('HealthResponse', answer);
  }

  watchHealth() {
    const decode = (bytes: Buffer) => read('HealthResponse', bytes).status;
    return this.makeServerStreamRequest('/grpc.health.v1.Health/Watch', same, decode, Buffer.alloc(0));
  }

  ask(method: string, request: Buffer, { secrets = [], deadlineMs }: RunOptions = {}) {
    const metadata = new Metadata();
    for (const secret of secrets) metadata.add('bp-internal-secret', secret);
    const deadline = deadlineMs === undefined ? undefined : Date.now() + deadlineMs;
    let cancel = () => {};
    const ended = new Promise<{ error: ServiceError | null; answer: Buffer }>((resolve) => {
      const call = this.makeUnaryRequest(method, same, same, request, metadata, { deadline }, (error, answer) =>
        resolve({ error, answer: answer as Buffer }),
      );
      cancel = () => call.cancel();
    });
    return { ended, cancel };
  }
}

export function envelope(messageType: string, message: object) {
  const metadata = { encoding: Buffer.from('json/protobuf'), messageType: Buffer.from(`backplane.v1.${messageType}`) };
  return { metadata, data: Buffer.from(JSON.stringify(message)) };
}

export const toBase64 = (value: unknown) => Buffer.from(JSON.stringify(value)).toString('base64');
export const fromBase64 = (text: string): Json => JSON.parse(Buffer.from(text, 'base64').toString());
export const jsonIn = (payload: Json): Json => JSON.parse(Buffer.from(payload.data).toString());
