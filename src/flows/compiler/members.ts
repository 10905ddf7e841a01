import { FaultError, suggest } from './problems.ts';
import { DYN, join, membersOf, nameOf, type Shape, STRING } from './shapes.ts';

/** The text of the expression that is looked into, and where. */
interface Place {
  readonly holder: string;
  readonly offset: number;
}

/** The shape of a field or an item. `key` is undefined for an index, and for a key that is computed. */
export function memberOf(shape: Shape, key: string | undefined, place: Place): Shape {
  const member = lookInto(shape, key, place);
  return shape.secret ? { ...member, secret: true } : member;
}

/** The shape of a comprehension's variable. */
export function elementOf(shape: Shape, place: Place): Shape {
  return shape.kind === 'object' ? STRING : memberOf(shape, undefined, place);
}

function lookInto(shape: Shape, key: string | undefined, { holder, offset }: Place): Shape {
  if (shape.kind === 'dyn') return DYN;
  if (key === undefined && (shape.kind === 'list' || shape.kind === 'object')) return join(membersOf(shape));
  if (shape.kind !== 'object') {
    const message = `${holder} is ${nameOf(shape)}, so it has no ${key === undefined ? 'items' : `field ${key}`}`;
    throw new FaultError({ code: 'cel-error', message, remedy: 'Use the value as it is.', offset });
  }
  const member = shape.fields.get(key!) ?? shape.others;
  if (member) return member();
  const remedy = suggest(key!, shape.fields.keys(), `fields of ${holder}`);
  throw new FaultError({ code: 'cel-error', message: `${holder} has no field ${key}`, remedy, offset });
}
