// Checks payloads against their contracts, off the main thread: `Codec` in a plugin's thread, for its handlers, and
// `decodePayload` in a helper thread, for workflows and hooks.
import { PARSED, type Parsed, parseJson, writeExactly } from '../../../common/exact-json.ts';
import type { Failure, Outcome } from '../../../common/failure.ts';
import { canonical } from '../../../common/json.ts';
import { MAX_PAYLOAD_DEPTH } from '../../../common/limits.ts';
import { redact } from '../../../common/masking.ts';
import { cached, lazy } from '../../../common/memo.ts';
import { textOf } from '../../../common/utf8.ts';
import { type Contract, DecodeError, type Role, type Schema, type Violation } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { hasRevivals } from '../../../schema/decoding/revive.ts';
import type { Keywords } from '../../../schema/keywords.ts';
import { SECRET_FIELDS, secretFieldsIn } from '../../../schema/secret-fields.ts';
import { mayHaveSecrets } from '../../../schema/secrets.ts';
import type { BodyCheck, CallOrigin, Operation } from '../protocol.ts';
import { mismatchCounter } from './mismatches.ts';
import type { Outbox } from './outbox.ts';
import { messageOf } from './thrown.ts';

const MAX_DECODERS = 1000;

class UnfitAnswer extends DecodeError {}

export type CallCodec = Pick<Codec, 'activity' | 'readInput' | 'writeOutput'> & Partial<Codec>;

/** A route's body that has passed the route's check. `read` is `readInput` of it. */
export interface CheckedBody {
  read(): unknown;
}

const bodyDecoderOf = cached(MAX_DECODERS, (json: string) => {
  const schema = JSON.parse(json) as Schema;
  const { 'x-tolerant': tolerant, 'x-keep-unknown': keepsUnknown } = Object(schema) as Keywords;
  // Decoding a second time changes nothing, unless it makes dates or has mismatches to count.
  const isFinal = tolerant === undefined && !keepsUnknown && !hasRevivals(schema);
  return { decoder: compileDecoder(schema, { role: 'input', relay: false }), finalFor: isFinal && canonical(schema) };
});

/** One activity's payloads, from bytes to what its handler sees and back. */
export class Codec {
  readonly activity: string;
  readonly #isRaw: boolean;
  /** Its output is another service's answer. */
  readonly #isAnswer: boolean;
  readonly #hasSecrets: boolean;
  readonly #input: Decoder;
  readonly #inputSchema: () => string;
  readonly #output: Decoder;
  /** Set for a listener, whose output is what it emits and not what it returns. */
  readonly event: Decoder | undefined;

  constructor({ name, contract: json }: Operation, outbox: Pick<Outbox, 'send'>) {
    const contract = JSON.parse(json) as Contract;
    const keywordsOf = (role: Role): Keywords => Object(contract[role]) as Keywords;
    const decoderOf = (role: Role): Decoder =>
      compileDecoder(contract[role], {
        role,
        relay: contract.relay,
        revives: role === 'input',
        counts: true,
        onMismatch: mismatchCounter({ activity: name, role, isDropping: !keywordsOf(role)['x-keep-unknown'] }, outbox),
      });
    this.activity = name;
    this.#isRaw = contract.raw;
    this.#isAnswer = keywordsOf('output')['x-tolerant'] !== undefined;
    this.#hasSecrets = mayHaveSecrets(contract.input);
    this.#input = decoderOf('input');
    this.#inputSchema = lazy(() => canonical(contract.input ?? true));
    this.event = contract.kind === 'trigger' ? decoderOf('output') : undefined;
    this.#output = this.event ? compileDecoder(undefined, { role: 'output', relay: true }) : decoderOf('output');
  }

  readInput(bytes: Uint8Array, quotesIntegers?: boolean): unknown {
    return this.#isRaw
      ? Buffer.from(this.#input.rewrite(bytes, quotesIntegers))
      : this.#input.parse(bytes, quotesIntegers);
  }

  /** Undefined for a body that is bad, or that the handler must get by way of text. */
  checkBody(bytes: Uint8Array, { schema, within }: BodyCheck): CheckedBody | undefined {
    if (this.#isRaw) return undefined;
    try {
      const route = schema === undefined ? undefined : bodyDecoderOf(schema);
      const body = route ? route.decoder.parse(bytes) : parseJson(textOf(bytes));
      const input = within ? { ...(JSON.parse(within.json) as object), [within.field]: body } : body;
      if (!survivesWriting(input)) return undefined;
      const isDecoded = !within && route?.finalFor === this.#inputSchema();
      return { read: () => (isDecoded ? input : this.#input.parseValue(input)) };
    } catch {
      return undefined;
    }
  }

  writeOutput(output: unknown): string {
    try {
      return this.#written(output);
    } catch (error) {
      if (!this.#isAnswer) throw error;
      throw new UnfitAnswer(violationsOf(error));
    }
  }

  #written(output: unknown): string {
    if (!this.#isRaw) return this.#output.serialize(output);
    if (output instanceof Uint8Array) return this.#output.rewrite(output);
    if (typeof output === 'string' || output === undefined) return this.#output.rewrite(output ?? '');
    if (PARSED in Object(output)) return this.#output.rewrite(output as Parsed);
    throw new Error('a raw handler must return JSON as a Uint8Array or a string');
  }

  notUnderstood(critical: string, input: Uint8Array): Failure | undefined {
    return notUnderstood(this.#input, critical, textOf(input));
  }

  /** The secrets in what `readInput` gave, if its schema or its caller's metadata marks any. */
  secretsIn(input: unknown, metadata: CallOrigin['metadata']): string[] | undefined {
    const listed = metadata?.[SECRET_FIELDS];
    if (!this.#hasSecrets && listed === undefined) return undefined;
    const value: unknown = this.#isRaw ? JSON.parse(textOf(input as Uint8Array)) : input;
    return this.#input.secretsIn(value, secretFieldsIn(listed));
  }
}

/** Whether parsed JSON is within the limit of depth, has lost no integer's digits, and would come back the same from text. */
function survivesWriting(value: unknown, depth = 0): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0);
  if (typeof value !== 'object' || value === null) return typeof value !== 'bigint';
  if (depth >= MAX_PAYLOAD_DEPTH) return false;
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (!survivesWriting(value[at], depth + 1)) return false;
  } else
    for (const key in value) if (!survivesWriting((value as Record<string, unknown>)[key], depth + 1)) return false;
  return true;
}

export interface DecoderSpec {
  readonly schema: Schema | undefined;
  readonly role: Role;
  readonly relay: boolean;
  readonly widensIntegers: boolean;
}

/** What is known of a payload's writer. */
export interface Writer {
  /** The pointers of its `must-understand`. */
  readonly critical?: string;
  readonly quotesIntegers?: boolean;
}

const decoderOf = cached(MAX_DECODERS, (spec: string) => {
  const { schema, ...options } = JSON.parse(spec) as DecoderSpec;
  return { decoder: compileDecoder(schema, options), role: options.role };
});

/** `spec` is the JSON text of a `DecoderSpec`, which is also the key of its decoder. */
export function decodePayload(spec: string, part: Role, payload: Uint8Array, writer: Writer): Outcome {
  const { critical, quotesIntegers } = writer;
  const { decoder, role } = decoderOf(spec);
  try {
    const text = textOf(payload);
    const refusal = critical && notUnderstood(decoder, critical, text);
    if (refusal) return refusal;
    // What a plugin writes may hold a bigint anywhere, as a handler's output may.
    const decoded = role === 'output' ? decoder.rewrite(text) : writeExactly(decoder.parse(text, quotesIntegers));
    return new TextEncoder().encode(decoded);
  } catch (error) {
    const lead = part === 'output' ? 'the output breaks its contract: ' : '';
    return { code: `bad-${part}`, message: lead + messageOf(error), violations: violationsOf(error) };
  }
}

/** `critical` has a caller's comma-separated JSON Pointers. The first field that the decoder would drop fails the call. */
function notUnderstood(decoder: Decoder, critical: string, text: string): Failure | undefined {
  const pointers = new Set(critical.split(',').map((pointer) => pointer.trim()));
  const unknown = [...pointers].find((pointer) => pointer !== '' && !decoder.understands(pointer, text));
  if (unknown === undefined) return undefined;
  return { code: 'not-understood', message: `this host does not know the critical field ${unknown}` };
}

export function decodingFailure(code: 'bad-input' | 'bad-output', error: unknown, secrets: readonly string[]): Failure {
  const subject = error instanceof UnfitAnswer ? 'the call was carried out, but its answer' : "the handler's output";
  const lead = code === 'bad-output' ? `${subject} breaks its contract: ` : '';
  return {
    code,
    message: lead + redact(messageOf(error), secrets),
    violations: violationsOf(error).map(({ path, message }) => ({
      path: redact(path, secrets),
      message: redact(message, secrets),
    })),
  };
}

function violationsOf(error: unknown): readonly Violation[] {
  return error instanceof DecodeError ? error.violations : [{ path: '', message: messageOf(error) }];
}
