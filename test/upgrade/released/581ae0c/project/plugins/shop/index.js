import { once } from 'node:events';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nonRetryable, readUpload } from 'riser-host/plugin';

const inProject = (ctx, name) => join(ctx.plugin.folder, '../..', name);
const read = (ctx, name) => JSON.parse(readFileSync(inProject(ctx, name), 'utf8'));

export const Echo = (input) => input;

export function Note(input, ctx) {
  const note = { ...input, key: ctx.info.key, host: process.env.HOST_NAME };
  appendFileSync(inProject(ctx, 'notes'), `${JSON.stringify(note)}\n`);
  return input;
}

export function Refuse() {
  throw nonRetryable(new Error('refused'));
}

export function Slow(input) {
  return sleep(3000, input);
}

export async function Read({ file }) {
  return { text: String(await readUpload(file)) };
}

export function Charge({ cents, pin }, ctx) {
  Note({ tag: 'charged', cents }, ctx);
  return { key: ctx.info.key, cents, hasDefaultPin: pin === 'pin-by-default' };
}

export function ListOrders({ after }, ctx) {
  const orders = read(ctx, 'orders.json').filter(({ at }) => at >= after);
  Note({ tag: 'polled', after }, ctx);
  return { orders };
}

/** Emits all that is in stock each time that it is started. */
export async function Stock({ depot }, ctx) {
  const repeats = {};
  for (const sku of read(ctx, 'stock.json')) repeats[sku] = (await ctx.emit({ sku }, { key: sku })).isRepeat;
  Note({ tag: 'listening', depot, repeats }, ctx);
  if (!ctx.signal.aborted) await once(ctx.signal, 'abort');
}
