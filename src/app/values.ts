import { CallError } from '../envelope/call-error.ts';
import { isFailure, type Outcome } from '../envelope/failure.ts';

/** An input as JSON bytes. Bytes are taken to be JSON already. */
export function bytesOf(input: unknown): Uint8Array {
  return input instanceof Uint8Array ? input : Buffer.from(JSON.stringify(input ?? {}));
}

/** The output of a call, or its failure thrown. */
export function valueOf<Output>(outcome: Outcome): Output {
  if (isFailure(outcome)) throw new CallError(outcome);
  return JSON.parse(new TextDecoder().decode(outcome)) as Output;
}
