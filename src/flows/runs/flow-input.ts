import { CallError } from '../../common/failure.ts';
import { remember } from '../../common/memo.ts';
import type { Schema } from '../../schema/contract.ts';
import { reasonOf, StepError } from '../interpreter/environment.ts';
import { InputDecoder } from '../public/decoder.ts';
import { joinedJson } from './large-values.ts';

const decoders = new WeakMap<object, InputDecoder>();

/** Decodes the input of a flow that a step calls, as any trigger's event is. Gives a promise unless that is quick. */
export function decodeInput(schema: Schema, value: unknown): unknown {
  const decoder = remember(decoders, Object(schema) as object, () => new InputDecoder({ part: 'input', schema }));
  try {
    const decoded = decoder.read({ as: 'json', bytes: joinedJson(value) });
    return decoded instanceof Promise ? decoded.catch(failStep) : decoded;
  } catch (error) {
    return failStep(error);
  }
}

function failStep(error: unknown): never {
  if (!(error instanceof CallError) || error.retryable) throw error;
  const { message, violations } = error;
  throw new StepError(message, reasonOf({ code: 'bad-input', message, violations }));
}
