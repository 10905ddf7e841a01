import { CallError } from '../../../envelope/call-error.ts';
import { DecodeError, type Violation } from '../../../schema/violation.ts';

export type PartName = 'body' | 'query' | 'message' | 'event';

export function unfit(part: PartName, violations: readonly Violation[]): CallError {
  const { message } = new DecodeError(violations);
  return new CallError({ code: 'bad-input', message: `the ${part} does not fit: ${message}`, violations });
}
