import type { FieldPath } from '../../schema/secret-fields.ts';
import type { Target } from '../plan.ts';
import { holdsSecret, type Shape } from './shapes.ts';

/** Past either limit, a value that has a secret somewhere in it counts as one. */
const MAX_DEPTH = 6;
const MAX_PATHS = 64;

/** A target that is told which parts of its input are made from a secret, where its own contract does not mark them. */
export function withSecretFields(target: Target, given: Shape, wanted: Shape): Target {
  const paths: FieldPath[] = [];
  const visit = (shape: Shape, declared: Shape | undefined, path: FieldPath): void => {
    if (declared?.secret || !holdsSecret(shape)) return;
    if (shape.secret || path.length >= MAX_DEPTH || paths.length >= MAX_PATHS) return void paths.push(path);
    if (shape.kind === 'optional') return visit(shape.value, declared, path);
    if (shape.kind === 'list') {
      const item = declared?.kind === 'list' ? declared.item() : undefined;
      if (!shape.items) return visit(shape.item(), item, [...path, null]);
      for (const [index, each] of shape.items.entries()) visit(each, item, [...path, String(index)]);
    }
    if (shape.kind !== 'object') return;
    const fields = declared?.kind === 'object' ? declared.fields : undefined;
    for (const [name, field] of shape.fields) visit(field(), fields?.get(name)?.(), [...path, name]);
    if (shape.others) visit(shape.others(), undefined, [...path, null]);
  };
  if (target.queue === undefined) visit(given, wanted, []);
  return paths.length === 0 ? target : { ...target, secretFields: JSON.stringify(paths) };
}
