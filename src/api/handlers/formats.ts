// The formats of the fields that several routes have in their query or body.
import * as z from 'zod';

export const text = z.string().min(1).max(1000).optional();

/** Picks one of the runs that have had an id. */
export const whichRun = z.strictObject({ runId: text });

export const moment = z.iso
  .datetime({ offset: true, error: 'must be a moment with its offset, such as 2030-01-31T09:30:00Z' })
  .optional();

/** The `next` of the page before. */
export const page = z.string().optional();

/** The number of the last item that the caller has. */
export const after = z.coerce.number().int().min(0).default(0);

export function limit(usual: number, most: number): z.ZodType<number> {
  return z.coerce.number().int().min(1).max(most).default(usual);
}
