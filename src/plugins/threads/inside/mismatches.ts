// Compares the payloads of an adopted worker with its contracts, one argument at a time, since only some are JSON.
import { cached } from '../../../common/memo.ts';
import { type Contract, DecodeError, type Role, type Schema, type Violation } from '../../../schema/contract.ts';
import { compileDecoder, type Decoder } from '../../../schema/decoder.ts';
import { rebased } from '../../../schema/keywords.ts';
import { mayHaveSecrets } from '../../../schema/secrets.ts';
import type { Mismatch } from '../../../telemetry/records.ts';

const MAX_CHECKERS = 1000;
const INDEX = /\/\d+(?=\/|$)/g;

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
  readonly #dropped: string[] = [];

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
      if (position >= given.length) note(checked, at, [{ path: '', message: 'is a required argument' }]);
      else if (position >= known) checked.mismatches.push({ kind: 'unknown', path: at });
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
      note(checked, at, error instanceof DecodeError ? error.violations : [{ path: '', message: 'is not JSON' }]);
    } finally {
      for (const path of this.#dropped.splice(0))
        checked.mismatches.push({ kind: 'unknown', path: at + path.replace(INDEX, '/*') });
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
    const onDropped = (path: string): number => this.#dropped.push(path);
    return (this.#decoders[index] = compileDecoder(schema, {
      role: this.#role,
      relay: true,
      reportsNulls: true,
      onDropped,
    }));
  }
}

function note(checked: Checked, at: string, violations: readonly Violation[]): void {
  for (const { path, message } of violations) {
    checked.violations.push({ path: at + path, message });
    checked.mismatches.push({ kind: 'invalid', path: at + path.replace(INDEX, '/*') });
  }
}

const checkerOf = cached(MAX_CHECKERS, (key: string) => new PayloadChecker(...(JSON.parse(key) as [Contract, Role])));

/** `PayloadChecker.check` for a helper thread, which checks the payloads of workflows. */
export function mismatchesIn(contract: Contract, role: Role, texts: JsonTexts, enforce = false): Checked {
  return checkerOf(JSON.stringify([contract, role])).check(texts, enforce);
}
