import { createHash } from 'node:crypto';
import { type Context, nonRetryable } from 'riser-host/plugin';
import type {
  ChargeCardInput,
  ChargeCardOutput,
  HoldBookingInput,
  HoldBookingOutput,
  ReleaseBookingInput,
} from './types.gen.ts';

export function HoldBooking({ what, city }: HoldBookingInput, ctx: Context): HoldBookingOutput {
  const hold = referenceFor(what, ctx);
  ctx.log.info(`holding a ${what} for ${city}`, { hold });
  return { hold };
}

export function ReleaseBooking({ hold }: ReleaseBookingInput, ctx: Context): void {
  ctx.log.info('releasing', { hold });
}

export function ChargeCard({ card }: ChargeCardInput, ctx: Context): ChargeCardOutput {
  if (card.endsWith('0002')) throw nonRetryable(new Error('the card was declined'));
  return { receipt: referenceFor('receipt', ctx) };
}

/** A real supplier would be sent the key, so that a second attempt gets the first one's booking. */
function referenceFor(kind: string, { info }: Context): string {
  return `${kind}-${createHash('sha256').update(info.key).digest('hex').slice(0, 8)}`;
}
