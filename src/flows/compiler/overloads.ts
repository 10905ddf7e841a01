// What an operator or a function gives for operands of these shapes, by the table that runs it.
import { likelyMeant } from '../../common/nearest.ts';
import { asWritten } from '../cel/extensions.ts';
import { isOperator, noOverload, overloads, parametersFor } from '../cel/functions.ts';
import { isMacro } from '../cel/syntax.ts';
import { FaultError, suggest } from '../problems.ts';
import { DYN, join, listOf, membersOf, nameOf, type ScalarKind, type Shape, STRING } from './shapes.ts';

/** The evaluator has these itself, since they do not evaluate every operand. */
const LAZY = new Set(['has', '?:', '&&', '||', '.or', '.orValue']);
const NUMBERS = new Set(['int', 'uint', 'double']);

/** The text of the expression whose member is read, and the position of that read. */
interface ExpressionSite {
  readonly holder: string;
  readonly offset: number;
  /** Set when the holder is `steps.<step>`. */
  readonly step?: string;
}

/** Refuses a call of what does not exist, before its arguments are looked at. */
export function checkName(name: string, offset: number): void {
  if (LAZY.has(name) || overloads().has(name)) return;
  const bare = name.replace(/^\./, '');
  if (isMacro(bare)) {
    const message = `${bare}() takes one variable and an expression that reads it`;
    throw new FaultError({ code: 'cel-error', message, remedy: `Write it as in cards.${bare}(card, …).`, offset });
  }
  const offered = [...overloads().keys()].filter((each) => !isOperator(each) && !each.endsWith('_'));
  const meant = likelyMeant(name, offered);
  const remedy = meant ? `Did you mean ${meant}()?` : 'Use one that docs/flows.md lists, or an activity.';
  throw new FaultError({ code: 'cel-error', message: `flows have no function ${name}()`, remedy, offset });
}

/** A fault is reported at `offset`. */
export function resultOf(name: string, operands: readonly Shape[], offset: number): Shape {
  const fitting = (overloads().get(name) ?? []).filter((overload) =>
    parametersFor(overload, operands.length)?.every((type, index) => fits(operands[index]!, type)),
  );
  const [result, ...others] = new Set(fitting.map((overload) => overload.result));
  if (result === undefined || !canBeTrue(name, operands)) refuseOperands(name, operands, offset);
  return others.length > 0 ? DYN : shapeNamed(result);
}

export function refuseOperands(name: string, operands: readonly Shape[], offset: number): never {
  const types = operands.map((operand) => typeOf(operand));
  const remedy = 'Give it operands of the types that it takes; string(), int() and double() convert.';
  throw new FaultError({ code: 'cel-error', message: asWritten(noOverload(name, types)), remedy, offset });
}

/** Null may stand beside any type, as it may in JSON. */
export function isUnknown({ kind }: Shape): boolean {
  return kind === 'dyn' || kind === 'null';
}

/** False for a test of equality whose types already settle it, which is a mistake. */
function canBeTrue(name: string, [left, right]: readonly Shape[]): boolean {
  if (name === '==' || name === '!=') return canEqual(left!, right!);
  if (name !== 'in') return true;
  if (right!.kind === 'list') return canEqual(left!, right!.item(), true);
  if (right!.kind !== 'object' || right!.hasOtherKeys) return true;
  return fits(left!, 'string') || (right!.isWritten === true && right!.fields.size === 0);
}

function canEqual(one: Shape, other: Shape, isInner = false): boolean {
  if (isUnknown(one) || isUnknown(other) || (NUMBERS.has(one.kind) && NUMBERS.has(other.kind))) return true;
  if (one.kind === 'list' && other.kind === 'list' && !isInner) return canEqual(one.item(), other.item(), true);
  return one.kind === other.kind;
}

function fits(shape: Shape, type: string): boolean {
  if (type === 'dyn' || isUnknown(shape)) return true;
  const wanted = shapeNamed(type);
  if (shape.kind === 'list' && wanted.kind === 'list') return fits(shape.item(), wanted.item().kind);
  return shape.kind === wanted.kind;
}

function shapeNamed(type: string): Shape {
  const [, outer = type, inner = 'dyn'] = /^(\w+)<(.*)>$/.exec(type) ?? [];
  if (outer === 'list') return listOf(shapeNamed(inner));
  if (outer === 'optional') return { kind: 'optional', value: shapeNamed(inner) };
  if (outer === 'map') return { kind: 'object', fields: new Map() };
  return { kind: outer as ScalarKind };
}

/** For a message. A schema may be recursive, so it goes one level deep. */
export function typeOf(shape: Shape, isInner = false): string {
  if (shape.kind === 'object') return `map<${shape.hasOtherKeys ? 'dyn' : 'string'}, dyn>`;
  if (shape.kind === 'list' && !isInner) return `list<${typeOf(shape.item(), true)}>`;
  return shape.kind === 'optional' && !isInner ? `optional<${typeOf(shape.value, true)}>` : shape.kind;
}

/** The shape of a field or an item. `key` is undefined for an index, and for a key that is computed. */
export function memberOf(shape: Shape, key: string | undefined, site: ExpressionSite): Shape {
  const member = lookInto(shape, key, site);
  return shape.secret ? { ...member, secret: true } : member;
}

/** The shape of a comprehension's variable. */
export function elementOf(shape: Shape, site: ExpressionSite): Shape {
  if (shape.kind !== 'object') return memberOf(shape, undefined, site);
  return shape.hasOtherKeys ? DYN : STRING;
}

/** The shape of what an optional holds. */
export function valueInOptional(shape: Shape, { holder, offset }: ExpressionSite): Shape {
  if (shape.kind === 'optional') return shape.secret ? { ...shape.value, secret: true } : shape.value;
  if (shape.kind === 'dyn') return shape;
  const message = `${holder} must be an optional here, and is ${nameOf(shape)}`;
  throw new FaultError({ code: 'cel-error', message, remedy: 'Select with .? or [?, as in card.?owner.', offset });
}

function lookInto(shape: Shape, key: string | undefined, { holder, offset, step }: ExpressionSite): Shape {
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
  const asValue = `For the step's value, leave out steps: write ${step}.${key}. ${asField}`;
  const ofStep = key === 'failed' || key === 'error' ? `Give ${step} onError: continue.` : asValue;
  const remedy = step === undefined ? asField : ofStep;
  throw new FaultError({ code: 'cel-error', message: `${holder} has no field ${key}`, remedy, offset });
}
