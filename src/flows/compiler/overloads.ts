// The library knows what each operator and function takes and gives. It is asked with a sample of each operand's type.
import { environment } from '../cel/environment.ts';
import { asWritten, summaryOf } from '../cel/evaluate.ts';
import { DURATION, TIMESTAMP } from '../cel/extensions.ts';
import { FaultError } from './problems.ts';
import { DYN, listOf, mapOf, type ScalarKind, type Shape } from './shapes.ts';

const SAMPLES: Readonly<Record<ScalarKind, string>> = {
  dyn: 'dyn(0)',
  null: 'dyn(null)',
  bool: 'true',
  int: '0',
  uint: '0u',
  double: '0.0',
  string: '""',
  bytes: 'b""',
  timestamp: 'timestamp(0)',
  duration: 'duration("0s")',
  type: 'int',
};

/** An expression of this shape's type. What is inside an inner list or an object makes no difference to any overload. */
export function sampleOf(shape: Shape, isInner = false): string {
  if (shape.kind === 'object') return isInner ? SAMPLES.dyn : `{"": ${SAMPLES.dyn}}`;
  if (shape.kind === 'list') return isInner ? SAMPLES.dyn : `[${sampleOf(shape.item(), true)}]`;
  if (shape.kind === 'optional') return `optional.of(${sampleOf(shape.value, true)})`;
  return SAMPLES[shape.kind];
}

/** The shape of an expression that the library can check by itself. Its fault is reported at `offset`. */
export function shapeByLibrary(expression: string, offset: number): Shape {
  const { type, error } = environment().check(expression);
  if (type !== undefined) return shapeNamed(type);
  const remedy = 'Give it operands of the types that it takes; string(), int() and double() convert.';
  throw new FaultError({ code: 'cel-error', message: asWritten(summaryOf(error)), remedy, offset });
}

function shapeNamed(type: string): Shape {
  const [, outer = type, inner = 'dyn'] = /^(\w+)<(.*)>$/.exec(type) ?? [];
  if (outer === 'list') return listOf(shapeNamed(inner));
  if (outer === 'optional') return { kind: 'optional', value: shapeNamed(inner) };
  if (outer === 'map') return mapOf(DYN);
  if (outer === TIMESTAMP) return { kind: 'timestamp' };
  if (outer === DURATION) return { kind: 'duration' };
  return Object.hasOwn(SAMPLES, outer) ? { kind: outer as ScalarKind } : DYN;
}
