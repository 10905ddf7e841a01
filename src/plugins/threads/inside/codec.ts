import type { Contract, Role } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { SECRET_FIELDS, secretFieldsIn } from '../../../schema/secret-fields.ts';
import { mayHaveSecrets } from '../../../schema/secrets.ts';
import { OTHER_PATHS } from '../../../telemetry/records.ts';
import type { CallOrigin, Operation } from '../protocol.ts';
import type { Outbox } from './outbox.ts';

const DROPPED_REPORT_MS = 250;
const MAX_DROPPED_PATHS = 32;

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** One activity's payloads, from bytes to what its handler sees and back. */
export class Codec {
  readonly activity: string;
  readonly #isRaw: boolean;
  readonly #hasSecrets: boolean;
  readonly #input: Decoder;
  readonly #output: Decoder;
  /** Set for a listener, whose output is what it emits and not what it returns. */
  readonly event: Decoder | undefined;

  constructor({ name, contract: json }: Operation, outbox: Outbox) {
    const contract = JSON.parse(json) as Contract;
    const decoderOf = (role: Role): Decoder =>
      compileDecoder(contract[role], { role, relay: contract.relay, onDropped: droppedCounter(name, role, outbox) });
    this.activity = name;
    this.#isRaw = contract.raw;
    this.#hasSecrets = mayHaveSecrets(contract.input);
    this.#input = decoderOf('input');
    this.event = contract.kind === 'trigger' ? decoderOf('output') : undefined;
    this.#output = this.event ? compileDecoder(undefined, { role: 'output', relay: true }) : decoderOf('output');
  }

  readInput(bytes: Uint8Array): unknown {
    const text = textOf(bytes);
    return this.#isRaw ? Buffer.from(this.#input.rewrite(text)) : this.#input.parse(text);
  }

  writeOutput(output: unknown): string {
    if (!this.#isRaw) return this.#output.serialize(output);
    if (output instanceof Uint8Array) return this.#output.rewrite(textOf(output));
    if (typeof output === 'string' || output === undefined) return this.#output.rewrite(output ?? '');
    throw new Error('a raw handler must return JSON as a Uint8Array or a string');
  }

  /** The first of a caller's comma-separated critical fields that this contract would drop. */
  notUnderstood(pointers: string, input: Uint8Array): string | undefined {
    return firstNotUnderstood(this.#input, pointers, textOf(input));
  }

  /** The secrets in what `readInput` gave, if its schema or its caller's metadata marks any. */
  secretsIn(input: unknown, metadata: CallOrigin['metadata']): string[] | undefined {
    const listed = metadata?.[SECRET_FIELDS];
    if (!this.#hasSecrets && listed === undefined) return undefined;
    const value: unknown = this.#isRaw ? JSON.parse(textOf(input as Uint8Array)) : input;
    return this.#input.secretsIn(value, secretFieldsIn(listed));
  }
}

export function firstNotUnderstood(decoder: Decoder, pointers: string, text: string): string | undefined {
  const distinct = new Set(pointers.split(',').map((pointer) => pointer.trim()));
  return [...distinct].find((pointer) => pointer !== '' && !decoder.understands(pointer, text));
}

export function textOf(bytes: Uint8Array): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Error('the payload is not UTF-8 text');
  }
}

/** Counts dropped fields and reports them a few times a second, so that a caller's extra field costs next to nothing. */
function droppedCounter(activity: string, role: Role, outbox: Outbox): (path: string) => void {
  const paths = new Map<string, number>();
  const report = (): void => {
    outbox.send({ type: 'dropped', activity, role, paths });
    paths.clear();
  };
  return (path) => {
    if (paths.size === 0) setTimeout(report, DROPPED_REPORT_MS);
    const key = paths.size < MAX_DROPPED_PATHS || paths.has(path) ? path : OTHER_PATHS;
    paths.set(key, (paths.get(key) ?? 0) + 1);
  };
}
