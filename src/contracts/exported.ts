// Tells the author of a schema that a library may have exported which zeros it gets, before a first revision fixes them.
import type { Problem } from '../common/problem.ts';
import type { Contract } from '../schema/contract.ts';
import { allSchemasIn } from '../schema/keywords.ts';
import type { Whereabouts } from './finding-lines.ts';

const FIELDS_SHOWN = 3;

export async function reviewExportedZeros(
  name: string,
  { input, relay, kind }: Contract,
  where: Whereabouts | undefined,
): Promise<{ problem?: Problem; note?: string }> {
  if (!where?.exported || where.exported === 'certainly' || kind === 'hook' || typeof input !== 'object') return {};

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
  if (zeros.length === 0) return {};
  const filled = `what a caller leaves out: ${zeros.slice(0, FIELDS_SHOWN).join(', ')}`;
  const remedy =
    'If it was exported from code, name the schema itself, as in `input: ./schemas.ts#Order`, or set `relay: true`.';
  if (where.exported === 'possibly')
    return {
      note: `${name}'s input is read as hand-written, so it fills ${filled}. ${remedy} Once it is recorded, that is a break.`,
    };
  const message = `${name}'s input may be zod's export, or hand-written. Only a hand-written one fills ${filled}.`;
  return { problem: { ...where.declaredAt, message, remedy: `${remedy} To have them filled, set \`relay: false\`.` } };
}
