import type { Activity } from '../../plugins/plugin.ts';
import { compileDecoder } from '../../schema/decoder.ts';
import { FaultError } from '../compiler/problems.ts';
import { textOf } from '../json.ts';

/** Refuses a trigger's `with` that its activity or listener would refuse, or drop a part of. */
export function checkWith({ name, contract }: Activity, given: unknown): void {
  const onDropped = (path: string): never => {
    throw new Error(`${path} is not a field that it takes`);
  };
  try {
    compileDecoder(contract.input, { role: 'input', relay: false, onDropped }).parse(textOf(given));
  } catch (error) {
    const message = `with does not fit ${name}: ${(error as Error).message}`;
    const remedy = `Give with the fields that the plugin declares as the input of ${name}.`;
    throw new FaultError({ code: 'invalid-value', message, remedy }, ['with']);
  }
}
