// A library may have exported a JSON file that has nothing to show for it but closed objects, which people write too. It is
// read as hand-written, and its author is told so before the first revision fixes its zeros.
import type { Contract } from '../schema/contract.ts';
import { allSchemasIn } from '../schema/keywords.ts';
import type { Whereabouts } from './finding-lines.ts';

const FIELDS_SHOWN = 3;

export async function notesOnExportedZeros(name: string, contract: Contract, where?: Whereabouts): Promise<string[]> {
  const { input, relay, kind } = contract;
  if (relay || kind === 'hook' || typeof input !== 'object') return [];
  const parts = allSchemasIn(input);
  const isJsonFile = Object.entries(where?.sources?.input ?? {}).some(
    ([file, pointers]) => file.endsWith('.json') && pointers[''] === '',
  );
  if (!isJsonFile || input.additionalProperties !== false) return [];

  const [{ modelOf }, { absenceOf }] = await Promise.all([
    import('../schema/model/model.ts'),
    import('../schema/model/node.ts'),
  ]);
  const model = modelOf(input);
  const fields = parts.flatMap((part) => (part.properties ? [...model.nodeOf(part).object.fields.values()] : []));
  const zeros = fields.flatMap((field) => {
    const absence = absenceOf(field, relay);
    return absence.kind === 'zero' ? `${field.name} as ${JSON.stringify(absence.value)}` : [];
  });
  if (zeros.length === 0) return [];
  return [
    `${name}'s input looks exported from code, but a schema in JSON fills what a caller leaves out: it reads ` +
      `${zeros.slice(0, FIELDS_SHOWN).join(', ')}. To leave them missing, name the schema itself, as in ` +
      '`input: ./schemas.ts#Order`, or set `relay: true`. Once it is recorded, that is a break.',
  ];
}
