import type { Schema } from '../../schema/contract.ts';
import { allSchemasIn } from '../../schema/keywords.ts';
import { maskSchema, mayHaveSecrets } from '../../schema/secrets.ts';
import type { Revision } from './revision.ts';

/** A revision is recorded whole, since later versions are judged by it. Its author hears of the secrets that go with it. */
export function notesOnSecrets({ activity, contract }: Revision): string[] {
  if (![contract.input, contract.output].some(holdsSecretValue)) return [];
  return [
    `${activity} gives a secret field a default or a constant, which contracts/ keeps in clear for good. ` +
      "If it is a real secret, take it out before you commit, and read it from the plugin's config with ${env:NAME}.",
  ];
}

function holdsSecretValue(schema: Schema | undefined): boolean {
  const valuesIn = (root: Schema): string =>
    JSON.stringify([...allSchemasIn(root)].flatMap((each) => [each.default, each.const].filter(Boolean)));
  return schema !== undefined && mayHaveSecrets(schema) && valuesIn(schema) !== valuesIn(maskSchema(schema));
}
