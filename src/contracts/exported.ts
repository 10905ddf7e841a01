// Tells the author of a schema that a library may have exported which zeros it gets, before a first revision fixes them.
import type { Contract } from '../schema/contract.ts';
import { allSchemasIn } from '../schema/keywords.ts';
import type { Whereabouts } from './finding-lines.ts';

const FIELDS_SHOWN = 3;

export async function notesOnExportedZeros(name: string, contract: Contract, where?: Whereabouts): Promise<string[]> {
  const { input, relay, kind } = contract;
  if (!where?.mayBeExported || kind === 'hook' || typeof input !== 'object') return [];

  const [{ modelOf }, { absenceOf }] = await Promise.all([
    import('../schema/model/model.ts'),
    import('../schema/model/node.ts'),
  ]);
  const model = modelOf(input);
  const fields = allSchemasIn(input).flatMap((part) =>
    part.properties ? [...model.nodeOf(part).object.fields.values()] : [],
  );
  const zeros = fields.flatMap((field) => {
    const absence = absenceOf(field, relay);
    return absence.kind === 'zero' ? `${field.name} as ${JSON.stringify(absence.value)}` : [];
  });
  if (zeros.length === 0) return [];
  return [
    `${name}'s input is read as hand-written, so it fills what a caller leaves out: ` +
      `${zeros.slice(0, FIELDS_SHOWN).join(', ')}. If it was exported from code, name the schema itself, as in ` +
      '`input: ./schemas.ts#Order`, or set `relay: true`. Once it is recorded, that is a break.',
  ];
}
