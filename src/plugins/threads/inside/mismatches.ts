// Counts where payloads differ from their contracts. An adopted worker's are compared one argument at a time, since only
// some are JSON.
import { cached } from '../../../common/memo.ts';
import { type Contract, DecodeError, type Role, type Schema, type Violation } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { type Mismatch, typeNameOf } from '../../../schema/decoding/mismatches.ts';
import { rebased } from '../../../schema/keywords.ts';
import { mayHaveSecrets } from '../../../schema/secrets.ts';
import { type MismatchCount, MismatchCounts } from '../../../telemetry/records.ts';
import type { MismatchReport } from '../protocol.ts';
import type { Outbox } from './outbox.ts';

const MAX_CHECKERS = 1000;
const REPORT_EVERY_MS = 250;

/** The JSON text of each argument, or of the one result. Undefined for a value that is not JSON, which always fits. */
export type JsonTexts = readonly (string | undefined)[];

export interface Checked {
  readonly mismatches: Mismatch[];
  /** What `enforce` refuses. */
  readonly violations: Violation[];
  /** When enforcing, the texts without their unknown fields and arguments. */
  readonly texts: JsonTexts;
  readonly secrets: string[];
}

export class PayloadChecker {
  readonly #role: Role;
  readonly #schema: Schema | undefined;
  readonly #hasSecrets: boolean;
  readonly #list: { prefixItems?: Schema[]; items?: Schema; minItems?: number };
  readonly #decoders: Decoder[] = [];
  readonly #found: Mismatch[] = [];

  constructor(contract: Contract, role: Role) {
    this.#role = role;
    this.#schema = contract[role];
    this.#hasSecrets = mayHaveSecrets(this.#schema);
    this.#list = role === 'input' && typeof this.#schema === 'object' ? this.#schema : {};
  }

  /** `values` are what the texts stand for, where the caller has them: that saves parsing each a second time. */
  check(given: JsonTexts, enforce: boolean, values?: readonly unknown[]): Checked {
    if (typeof this.#schema !== 'object') return { mismatches: [], violations: [], texts: given, secrets: [] };
    const { prefixItems, items, minItems = 0 } = this.#list;
    const known = this.#role === 'output' || items ? given.length : (prefixItems?.length ?? 0);
    const texts = given.slice(0, known);
    const checked: Checked = { mismatches: [], violations: [], texts, secrets: [] };
    for (let position = 0; position < Math.max(given.length, minItems); position++) {
      const at = this.#role === 'input' ? `/${position}` : '';
      const text = texts[position];
      if (position >= given.length) note(checked, at, [whole('invalid', undefined, 'is a required argument')]);
      else if (position >= known) note(checked, at, [whole('unknown', values?.[position] ?? null)]);
      else if (text !== undefined)
        texts[position] = this.#checkOne(checked, position, at, text, enforce, values?.[position]);
    }
    return checked;
  }

  #checkOne(checked: Checked, position: number, at: string, text: string, enforce: boolean, value: unknown): string {
    const decoder = this.#decoderAt(position);
    try {
      if (this.#hasSecrets) checked.secrets.push(...decoder.secretsIn(JSON.parse(text)));
      if (enforce) return decoder.rewrite(text);
      // A value may hold what only its text shows rightly, such as bytes.
      if (value === undefined || !decoder.accepts(value)) decoder.parse(text);
    } catch (error) {
      const isJson = error instanceof DecodeError && !error.message.includes('is not valid JSON');
      note(
        checked,
        at,
        isJson ? decoder.mismatchesOf(error.violations, text) : [whole('invalid', text, 'is not JSON')],
      );
    } finally {
      note(checked, at, this.#found.splice(0));
    }
    return text;
  }

  #decoderAt(position: number): Decoder {
    const { length } = this.#list.prefixItems ?? [];
    const index = Math.min(position, length);
    if (this.#decoders[index]) return this.#decoders[index];
    const place = index < length ? `prefixItems/${index}` : 'items';
    const schema =
      this.#role === 'input'
        ? { $ref: `#/$defs/list/${place}`, $defs: { list: rebased(this.#schema!, '#/$defs/list') } }
        : this.#schema;
    return (this.#decoders[index] = compileDecoder(schema, {
      role: this.#role,
      relay: true,
      reportsNulls: true,
      onMismatch: (mismatch) => this.#found.push(mismatch),
    }));
  }
}

function whole(kind: Mismatch['kind'], value: unknown, message?: string): Mismatch {
  return { kind, path: '', schemaPath: '', value, message };
}

function note(checked: Checked, at: string, found: readonly Mismatch[]): void {
  for (const mismatch of found) {
    const { kind, path, schemaPath, message = '' } = mismatch;
    if (kind === 'invalid') checked.violations.push({ path: at + path, message });
    checked.mismatches.push({ ...mismatch, path: at + path, schemaPath: at + schemaPath });
  }
}

function count(counts: MismatchCounts, { kind, schemaPath, value, tag, count = 1 }: Mismatch): void {
  const counted = counts.at(kind, schemaPath);
  counted.count += count;
  counted.types.add(typeNameOf(value));
  if (tag !== undefined) counted.tags.add(tag);
}

/** Reports a few times a second, so that a caller who keeps sending the same costs next to nothing. */
export function mismatchCounter(
  subject: Omit<MismatchReport, 'found'>,
  outbox: Pick<Outbox, 'send'>,
): (mismatch: Mismatch) => void {
  let counts: MismatchCounts | undefined;
  const report = (): void => {
    outbox.send({ type: 'mismatches', ...subject, found: counts!.all });
    counts = undefined;
  };
  return (mismatch) => {
    if (!counts) setTimeout(report, REPORT_EVERY_MS);
    count((counts ??= new MismatchCounts(subject.role)), mismatch);
  };
}

const checkerOf = cached(MAX_CHECKERS, (key: string) => new PayloadChecker(...(JSON.parse(key) as [Contract, Role])));

/** `PayloadChecker.check` for a helper thread, which checks the payloads of workflows. */
export function mismatchesIn(
  contract: Contract,
  role: Role,
  given: JsonTexts,
  enforce = false,
): Pick<Checked, 'violations' | 'texts'> & { mismatches: MismatchCount[] } {
  const { mismatches, violations, texts } = checkerOf(JSON.stringify([contract, role])).check(given, enforce);
  const counts = new MismatchCounts(role);
  for (const mismatch of mismatches) count(counts, mismatch);
  return { mismatches: counts.all, violations, texts };
}
