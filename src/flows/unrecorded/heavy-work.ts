// Keeps an unrecorded run from holding the main thread. An expression that would look into a large value, or that turns
// out to be costly, is left as a recipe, as one that reads a stored value is in a recorded run.
import { isObject } from '../../schema/json.ts';
import { evaluate, type Variables } from '../cel/evaluate.ts';
import { OVER_ALLOWANCE, withAllowance } from '../cel/meter.ts';
import { ExpressionError, tooManyItems } from '../interpreter/checks.ts';
import type { Parcel } from '../interpreter/parcels.ts';
import { DEFERRED } from '../interpreter/world.ts';
import { Raw } from '../json.ts';
import { heldAs, isLarge, itemsIn, LARGE_BYTES, sizeOf, workOut } from '../large-values.ts';
import type { Tree, Value } from '../plan.ts';

/** In the units of an expression's cost: some milliseconds, even where each unit is an item to sort. */
const QUICK_COST = 10_000;

/** The bytes of the `Raw` JSON in an event, which is all that can be large in one. */
export function rawBytesIn(event: unknown): number {
  if (event instanceof Raw) return event.json.length;
  let bytes = 0;
  if (isObject(event)) for (const key in event) if (event[key] instanceof Raw) bytes += event[key].json.length;
  return bytes;
}

/** Gives `DEFERRED` unless it is quick. Sizes are looked at only with `mayBeLarge`. */
export function evaluateQuickly({ tree, reads }: Value, variables: Variables, mayBeLarge: boolean): unknown {
  const readsMuch = mayBeLarge && reads.reduce((total, name) => total + sizeOf(variables.get(name)), 0) > LARGE_BYTES;
  if (readsMuch && !onlySelects(tree, variables)) return DEFERRED;
  if ('path' in tree) return evaluate(tree, variables);
  const value = withAllowance(QUICK_COST, () => evaluate(tree, variables));
  return value === OVER_ALLOWANCE ? DEFERRED : value;
}

export async function resolveInThread(parcel: Parcel): Promise<unknown> {
  return heldAs((await workOut(parcel).catch(failExpression)).json);
}

export async function splitInThread(value: unknown, maxItems: number): Promise<unknown> {
  const { count, items } = await itemsIn(value, maxItems);
  if (count !== undefined && !items) throw tooManyItems(count, maxItems);
  return items ?? null;
}

export function failExpression({ message }: Error): never {
  throw new ExpressionError(message);
}

/** Whether it is a path that parses nothing large, and ends at a small value or at JSON that can be passed on as it is. */
function onlySelects(tree: Tree, variables: Variables): boolean {
  if (!('path' in tree)) return false;
  let value = variables.get(tree.path[0]!);
  for (const key of tree.path.slice(1)) {
    if (!isLarge(value)) return true;
    if (value instanceof Raw) return false;
    value = isObject(value) ? value[key] : undefined;
  }
  return !isLarge(value) || (value instanceof Raw && !tree.asItems);
}
