// A make-believe bank. A real one gets `ctx.info.key` as its idempotency key, so that a retry charges nobody twice.
import { hash } from 'node:crypto';
import { type Context, nonRetryable } from 'riser-host/plugin';

interface Payment {
  /** @secret */
  card: string;
  /** @integer */
  cents: number;
}

interface Receipt {
  id: string;
}

/** Asks the bank for the money. A card whose number ends in 0002 is declined. */
export function Charge({ card, cents }: Payment, ctx: Context): Receipt {
  if (card.endsWith('0002')) throw nonRetryable(new Error('the card was declined'));
  const id = `ch_${hash('sha256', ctx.info.key).slice(0, 8)}`;
  ctx.log.info(`Charged ${cents} cents as ${id}`);
  return { id };
}

/** Gives the money back, or drops a charge that has not been paid. */
export function Refund({ id }: Receipt, ctx: Context): void {
  ctx.log.info(`Refunded ${id}`);
}
