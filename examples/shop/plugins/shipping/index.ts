// A make-believe carrier.
import { hash } from 'node:crypto';
import { type Context, nonRetryable } from 'riser-host/plugin';

/** Sends an item on its way. Nothing goes to Atlantis. */
export function Ship({ item, address }: { item: string; address: string }, ctx: Context): { parcel: string } {
  if (address.includes('Atlantis')) throw nonRetryable(new Error('no carrier goes there'));
  const parcel = `parcel_${hash('sha256', ctx.info.key).slice(0, 8)}`;
  ctx.log.info(`Shipped ${item} as ${parcel}`);
  return { parcel };
}
