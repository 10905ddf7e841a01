// CEL's int() and uint(). The library's read empty text as 0 and `0b1` as 1, and let a large double overflow.
import { UnsignedInt } from '@marcbachmann/cel-js/evaluator';

type Convertible = string | number | bigint | UnsignedInt | Date;

const DECIMAL = /^[-+]?\d{1,40}$/;

export function toInt(value: Convertible): bigint {
  const whole = wholeOf(value);
  if (whole !== BigInt.asIntN(64, whole)) throw new Error('the number is out of the range of an int');
  return whole;
}

export function toUint(value: Convertible): UnsignedInt {
  return new UnsignedInt(wholeOf(value));
}

function wholeOf(value: Convertible): bigint {
  if (value instanceof UnsignedInt) return value.value;
  if (value instanceof Date) return BigInt(Math.floor(value.getTime() / 1000));
  if (typeof value === 'string' && !DECIMAL.test(value)) throw new Error('the text is not a whole number');
  return BigInt(typeof value === 'number' ? Math.trunc(value) : value);
}
