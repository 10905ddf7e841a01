import { mayLoseDigits, parseExactly, parseJson, writeExactly } from '../common/exact-json.ts';
import type { Schema } from './contract.ts';
import { compileDecoder } from './decoder.ts';
import { allSchemasIn } from './keywords.ts';
import { prepareInput } from './prepare-input.ts';

/** An input as a caller sends it. */
export interface Written {
  readonly text: string;
  /** For `Must-Understand`: the critical fields that it sets, percent-encoded where a header needs that. */
  readonly critical: readonly string[];
}

/** Whether a caller has anything to do for this schema beyond writing JSON. */
export function needsWriter(schema: Schema | undefined): boolean {
  return allSchemasIn(schema).some((each) => 'x-critical' in each || 'x-renamed-from' in each);
}

/**
 * The caller's half of a contract, which lets a new caller reach an old host safely: it writes a renamed field under
 * all its names and lists the critical fields that are set. Pruning, checking and filling are left to the host, whose
 * contract is the one that counts. It throws a DecodeError only for a value that JSON cannot hold.
 */
export function compileWriter(schema: Schema | undefined): (input: unknown) => Written {
  const plainJson = compileDecoder(undefined, { role: 'input', relay: true });
  const hasWork = needsWriter(schema);
  return (input) => {
    const text = plainJson.serialize(input);
    if (!hasWork) return { text, critical: [] };
    const hasLongNumbers = mayLoseDigits(text);
    const copy = hasLongNumbers ? parseExactly(text, true) : parseJson(text);
    const critical = prepareInput(schema!, copy);
    return { text: hasLongNumbers ? writeExactly(copy) : JSON.stringify(copy), critical };
  };
}
