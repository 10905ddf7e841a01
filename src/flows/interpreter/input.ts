import { prepareInput } from '../../schema/prepare-input.ts';
import { SECRET_FIELDS } from '../../schema/secret-fields.ts';
import { jsonOf, parseValue, textOf } from '../json.ts';
import type { Target } from '../plan.ts';

export type Metadata = Readonly<Record<string, string>>;

/** A step's input as it is sent: with both names of a renamed field, and its critical and secret fields in the metadata. */
export function writeInput(
  { writeBy, secretFields }: Target,
  input: unknown,
  given: Metadata | undefined,
): { json: Uint8Array | string; metadata: Metadata | undefined } {
  const metadata = secretFields === undefined ? given : { ...given, [SECRET_FIELDS]: secretFields };
  if (writeBy === undefined) return { json: jsonOf(input), metadata };
  const copy = parseValue(textOf(input));
  const critical = prepareInput(writeBy, copy).join();
  return { json: jsonOf(copy), metadata: critical === '' ? metadata : { ...metadata, 'must-understand': critical } };
}
