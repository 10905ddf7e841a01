// Splits an operator's JSON into the arguments of an adopted worker's workflow, signal or query. It runs in a helper thread.
import { readVerbatim, writeExactly } from '../../common/exact-json.ts';
import type { Failure } from '../../common/failure.ts';
import { mismatchesIn } from '../../plugins/threads/inside/mismatches.ts';
import { argumentsIn } from '../../schema/arguments.ts';
import { type Contract, DecodeError } from '../../schema/contract.ts';

/** The JSON text of each. With `enforce`, arguments that break the contract are refused. */
export function argumentTexts(input: Uint8Array, contract: Contract | undefined, enforce: boolean): string[] | Failure {
  let texts: string[];
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(input);
    texts = argumentsIn(contract ?? {}, text.trim() === '' ? undefined : readVerbatim(text)).map((each) =>
      writeExactly(each),
    );
  } catch {
    return { code: 'bad-input', message: 'the input is not valid JSON' };
  }
  const violations = contract && enforce ? mismatchesIn(contract, 'input', texts).violations : [];
  return violations.length > 0
    ? { code: 'bad-input', message: new DecodeError(violations).message, violations }
    : texts;
}
