// A program's values as the bytes that a host moves, and back. Integers stay exact both ways.
import { Payloads } from '../client/payloads.ts';
import { CallError, isFailure, type Outcome } from '../common/failure.ts';
import { remember } from '../common/memo.ts';
import type { Activity } from '../plugins/plugin.ts';
import { argumentsIn } from '../schema/arguments.ts';
import { withGettersRead } from '../schema/prepare-input.ts';

type Callee = Pick<Activity, 'name' | 'contract'>;

const PLAIN_JSON = new Payloads({});
const byContract = new WeakMap<Callee['contract'], Payloads>();

/** An input with nothing added but the getters that the callee declares. Bytes are taken to be JSON already. */
export function bytesOf(input: unknown, callee?: Callee): Uint8Array {
  if (input instanceof Uint8Array) return input;
  const { calling, input: schema } = callee?.contract ?? {};
  return Buffer.from(
    PLAIN_JSON.write('the call', calling ? argumentsIn({ input: schema }, input) : withGettersRead(schema, input)).text,
  );
}

/** An input that may reach an older host: renamed fields have both names, and critical ones are listed. */
export function writtenFor(callee: Callee, input: unknown): { input: Uint8Array; metadata?: Record<string, string> } {
  if (input instanceof Uint8Array || callee.contract.calling) return { input: bytesOf(input, callee) };
  const { text, critical } = payloadsOf(callee).write(callee.name, input);
  const metadata = critical.length > 0 ? { 'must-understand': critical.join(',') } : undefined;
  return { input: Buffer.from(text), metadata };
}

/** The output of a call, or its failure thrown. An adopted worker's is passed on as it is. */
export function valueOf<Output>(outcome: Outcome, callee?: Callee): Output {
  if (isFailure(outcome)) throw new CallError(outcome);
  const payloads = callee && !callee.contract.calling ? payloadsOf(callee) : PLAIN_JSON;
  return payloads.read(callee?.name ?? 'the call', new TextDecoder().decode(outcome)) as Output;
}

function payloadsOf({ name, contract }: Callee): Payloads {
  return remember(byContract, contract, () => new Payloads({ [name]: contract }));
}
