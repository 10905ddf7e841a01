// Reads a call's keys from its input. A key may be long, or a secret, so only its digest goes any further.
import { hash } from 'node:crypto';
import { parseExactly } from '../../common/exact-json.ts';
import { canonical } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Contract } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { SchemaNode } from '../../schema/model/node.ts';
import { followPointer } from '../../schema/model/views.ts';
import { prepareInput } from '../../schema/prepare-input.ts';

export type KeyedContract = Pick<Contract, 'input' | 'calling'>;

/**
 * Inputs that may give a handler the same value get the same key: under a field's old name or its new one, with a number
 * in quotes or without, and with a default written out or left out. All that are missing, null or zero share one.
 */
export function keysIn(
  input: Uint8Array,
  { input: schema = true, calling }: KeyedContract,
  pointers: string[],
): string[] {
  let value: unknown;
  try {
    value = parseExactly(new TextDecoder().decode(input) || '{}', false);
    if (calling && !Array.isArray(value)) value = [value];
    prepareInput(schema, value);
  } catch {
    // The plugin's thread will say what is wrong with it.
  }
  return pointers.map((pointer) => {
    const nodes = (): readonly SchemaNode[] => followPointer(modelOf(schema).root, pointer, value).at(-1)!.children;
    const found = valueAt(value, pointer) ?? nodes().find(({ traits }) => traits.default)?.traits.default!.value;
    const text = typeof found === 'string' ? found : canonical(found || 0);
    return digestOf(text === '' ? '0' : text);
  });
}

export function digestOf(text: string): string {
  return hash('sha256', text, 'base64url').slice(0, 16);
}
