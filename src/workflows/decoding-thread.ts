// The helper thread's side of decode.ts.
import { writeExactly } from '../common/exact-json.ts';
import type { Failure } from '../common/failure.ts';
import { firstNotUnderstood, textOf } from '../plugins/threads/inside/codec.ts';
import { DecodeError, type Role, type Schema, type Violation } from '../schema/contract.ts';
import { compileDecoder, type Decoder } from '../schema/decoder.ts';

interface DecodingTask {
  /** The JSON text of a `DecoderSpec`, which is also the key of its decoder. */
  readonly spec: string;
  readonly payload: Uint8Array;
  /** Comma-separated JSON Pointers of fields that must not be dropped. */
  readonly critical?: string;
}

export interface DecoderSpec {
  readonly schema: Schema | undefined;
  readonly role: Role;
  readonly relay: boolean;
  readonly widensIntegers: boolean;
}

export type Decoded =
  { readonly json: Uint8Array } | { readonly message: string; readonly violations: readonly Violation[] } | Failure;

const MAX_DECODERS = 1000;

const decoders = new Map<string, { decoder: Decoder; role: Role }>();

export function decode({ spec, payload, critical }: DecodingTask): Decoded {
  const { decoder, role } = decoderOf(spec);
  try {
    const text = textOf(payload);
    const unknown = critical && firstNotUnderstood(decoder, critical, text);
    if (unknown) return { code: 'not-understood', message: `this host does not know the critical field ${unknown}` };
    // What a plugin writes may hold a bigint anywhere, as a handler's output may.
    const json = role === 'output' ? decoder.rewrite(text) : writeExactly(decoder.parse(text));
    return { json: new TextEncoder().encode(json) };
  } catch (error) {
    const { message } = error as Error;
    return { message, violations: error instanceof DecodeError ? error.violations : [{ path: '', message }] };
  }
}

function decoderOf(spec: string): { decoder: Decoder; role: Role } {
  let entry = decoders.get(spec);
  if (!entry) {
    const { schema, ...options } = JSON.parse(spec) as DecoderSpec;
    if (decoders.size >= MAX_DECODERS) decoders.clear();
    decoders.set(spec, (entry = { decoder: compileDecoder(schema, options), role: options.role }));
  }
  return entry;
}
