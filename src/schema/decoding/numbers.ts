import { LongDecimal } from '../../common/json.ts';
import { asDecimal, type Decimal, type ExactNumber } from '../digits.ts';
import type { SchemaNode } from '../model/node.ts';
import { NEEDS_DIGITS, type Run, type Settings } from './run.ts';

export type Numeric = number | bigint | LongDecimal;

const TOO_BIG = 'is an integer too large for a JavaScript number to hold exactly';
const DECIMAL_INTEGER = /^-?(?:0|[1-9]\d{0,19})$/;

export function isNumeric(value: unknown): value is Numeric {
  return typeof value === 'number' || typeof value === 'bigint' || value instanceof LongDecimal;
}

export function is64Bit({ types, rules }: SchemaNode): boolean {
  return types.has('integer') && (rules.formats.includes('int64') || rules.formats.includes('uint64'));
}

/** The one coercion: protobuf's JSON writes a 64-bit integer as a string. */
export function readInt64(text: string, nodes: readonly SchemaNode[]): bigint | undefined {
  if (nodes.some((node) => node.types.has('string'))) return undefined;
  const fits = nodes.some((node) => node.alternatives.some(is64Bit)) && DECIMAL_INTEGER.test(text);
  return fits ? BigInt(text) : undefined;
}

/** A number in the form that its reader takes, or a violation where that would round it. */
export function settleNumber(
  value: Numeric,
  views: readonly SchemaNode[],
  run: Run,
  { widensIntegers }: Settings,
  complain: (message: string) => void,
): Numeric {
  if (value instanceof LongDecimal) {
    run.wide = true;
    return value;
  }
  const wantsBigint = run.direction === 'parse' && views.some((view) => view.traits.bigint);
  const number = Number(value);
  if (Number.isSafeInteger(number)) return wantsBigint ? BigInt(value) : number;
  const onlyIntegers = views.every(({ types }) => types.has('integer') && !types.has('number'));

  if (typeof value === 'bigint') {
    // A double of this size is written in whole digits too, and loses nothing when it is read back.
    const isDouble = !onlyIntegers && String(number) === String(value);
    const widens = widensIntegers && !isDouble && views.some((view) => is64Bit(view) || !view.typed);
    if (wantsBigint || widens || run.direction !== 'parse') {
      run.wide = true;
      return value;
    }
    if (!isDouble) complain(`${TOO_BIG}; the field needs x-bigint: true`);
  } else if (!Number.isFinite(value)) {
    complain('must be a finite number');
  } else if (Number.isInteger(value)) {
    if (!run.exact) throw NEEDS_DIGITS;
    const remedy = run.direction === 'serialize' ? 'give it as a bigint' : 'write it in plain digits';
    if ((onlyIntegers || wantsBigint) && run.direction !== 'rewrite') complain(`${TOO_BIG}; ${remedy}`);
  }
  return number;
}

/** Divides the decimals that the two numbers are written as, so that 19.99 is a multiple of 0.01. */
export function isMultipleOf(value: ExactNumber, divisor: ExactNumber): boolean {
  if (Number.isSafeInteger(value) && Number.isSafeInteger(divisor)) return Number(value) % Number(divisor) === 0;
  const [a, b] = [asDecimal(value), asDecimal(divisor)];
  const exponent = Math.min(a.exponent, b.exponent);
  const scaled = (decimal: Decimal): bigint => decimal.digits * 10n ** BigInt(decimal.exponent - exponent);
  return scaled(a) % scaled(b) === 0n;
}
