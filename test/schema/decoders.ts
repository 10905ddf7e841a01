import { DecodeError } from '../../src/schema/contract.ts';
import { compileDecoder } from '../../src/schema/decoder.ts';
import { readSchema } from '../../src/schema/read.ts';

export const read = (schema, options = {}) => readSchema(schema, { origin: 'authored', ...options });

export const record = (properties, rest = {}) => ({ type: 'object', properties, ...rest });

export function decoderOf(schema, options = {}) {
  return compileDecoder(schema === undefined ? undefined : read(schema), { role: 'input', relay: false, ...options });
}

/** What a handler sees when `value` is sent to it. */
export const decode = (schema, value, options = {}) => decoderOf(schema, options).parse(JSON.stringify(value));

/** The messages of the violations that an action throws, by path. */
export function violationsOf(action) {
  try {
    action();
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    return Object.fromEntries(error.violations.map(({ path, message }) => [path, message]));
  }
  throw new Error('The payload was accepted');
}

export const refusal = (schema, value, options = {}) => violationsOf(() => decode(schema, value, options));
