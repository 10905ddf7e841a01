// A bake stores the input of each of its undos for a teardown, without the secrets in it.
import type { Callee } from '../catalog.ts';
import { type Block, stepsIn, type Target, undoOf } from '../plan.ts';
import { Problems } from '../problems.ts';
import type { WrittenStep } from './format.ts';
import { Names } from './names.ts';
import { DYN, holdsSecret, listOf, parameterOf, type Shape, shapeOfSchema } from './shapes.ts';
import { compileValue } from './values.ts';

export interface UndoInput {
  readonly shape: Shape;
  /** The undo is known to take a secret that it is given. */
  readonly needsSecret: boolean;
}

/** By the undo's target in the plans. */
export type UndoInputs = ReadonlyMap<Target, () => UndoInput>;

/** Compiles the input again, since the first time a default one has no type. Its problems have been reported. */
export function undoInputOf(
  name: string,
  { undoInput }: WrittenStep,
  { target, activity }: Callee,
  output: Shape,
  outer: Names,
  { document }: Problems,
): UndoInput {
  const names = new Names(outer, false).add(name, { shape: () => output, status: DYN });
  const given = compileValue(undoInput ?? name, [], names, new Problems(document)).shape;
  const { input, calling = target.calling } = activity?.contract ?? {};
  const wanted = calling ? parameterOf(input, 0) : shapeOfSchema(input);
  const needsSecret = undoInput === undefined ? takesSecret(given, wanted) : holdsSecret(given);
  return { shape: calling && !Array.isArray(undoInput) ? listOf(given) : given, needsSecret };
}

export function teardownNotes(bake: Block, inputs: UndoInputs): string[] {
  return stepsIn(bake.steps).flatMap(({ name, action }) => {
    const undo = undoOf(action);
    if (!undo || !inputs.get(undo.target)?.().needsSecret) return [];
    const remedy = `have ${undo.target.activity} get it from its plugin's config`;
    return `a teardown calls the undo of ${name} without the secret in its input, which a bake does not store: ${remedy}`;
  });
}

function takesSecret(given: Shape, wanted: Shape): boolean {
  if (given.kind !== 'object' || wanted.kind !== 'object') return given.secret === true;
  return [...given.fields].some(([key, field]) => wanted.fields.has(key) && holdsSecret(field()));
}
