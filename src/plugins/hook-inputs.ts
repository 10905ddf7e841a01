import type { Schema } from '../schema/contract.ts';
import type { Descriptor } from './plugin.ts';

/** The schemas of a plugin's hooks' inputs, by the names that its code uses. They say which getters a call reads. */
export type HookInputs = Readonly<Record<string, Schema | undefined>>;

export function hookInputsOf({ hooks }: Descriptor): HookInputs {
  return Object.fromEntries(hooks.map(({ handler, contract }) => [handler, contract.input]));
}
