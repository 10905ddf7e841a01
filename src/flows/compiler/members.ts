import { FaultError, suggest } from './problems.ts';
import { DYN, join, membersOf, nameOf, type Shape, STRING } from './shapes.ts';

/** The text of the expression that is looked into, and where. */
interface Place {
  readonly holder: string;
  readonly offset: number;
  /** Set when the holder is `steps.<step>`. */
  readonly step?: string;
}

/** The shape of a field or an item. `key` is undefined for an index, and for a key that is computed. */
export function memberOf(shape: Shape, key: string | undefined, place: Place): Shape {
  const member = lookInto(shape, key, place);
  return shape.secret ? { ...member, secret: true } : member;
}

/** The shape of a comprehension's variable. */
export function elementOf(shape: Shape, place: Place): Shape {
  if (shape.kind !== 'object') return memberOf(shape, undefined, place);
  return shape.hasOtherKeys ? DYN : STRING;
}

/** The shape of what an optional holds. */
export function valueInOptional(shape: Shape, { holder, offset }: Place): Shape {
  if (shape.kind === 'optional') return shape.secret ? { ...shape.value, secret: true } : shape.value;
  if (shape.kind === 'dyn') return shape;
  const message = `${holder} must be an optional here, and is ${nameOf(shape)}`;
  throw new FaultError({ code: 'cel-error', message, remedy: 'Select with .? or [?, as in card.?owner.', offset });
}

function lookInto(shape: Shape, key: string | undefined, { holder, offset, step }: Place): Shape {
  if (shape.kind === 'dyn') return DYN;
  if (key === undefined && (shape.kind === 'list' || shape.kind === 'object')) return join(membersOf(shape));
  if (shape.kind !== 'object') {
    const message = `${holder} is ${nameOf(shape)}, so it has no ${key === undefined ? 'items' : `field ${key}`}`;
    const remedy = shape.kind === 'list' ? `Pick an item first, as in ${holder}[0].${key}.` : `Use ${holder} as it is.`;
    throw new FaultError({ code: 'cel-error', message, remedy, offset });
  }
  const member = shape.fields.get(key!) ?? shape.others;
  if (member) return member();
  const asField = suggest(key!, shape.fields.keys(), `fields of ${holder}`);
  const remedy =
    step === undefined ? asField : `For the step's value, leave out steps: write ${step}.${key}. ${asField}`;
  throw new FaultError({ code: 'cel-error', message: `${holder} has no field ${key}`, remedy, offset });
}
