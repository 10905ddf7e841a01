import type { TriggerKind } from '../triggers/trigger.ts';

/** What the kinds have in common that one host at a time works, by turns. */
export const HELD: Pick<TriggerKind, 'claim' | 'isRecorded' | 'isHeld' | 'status'> = {
  claim: () => undefined,
  isRecorded: () => true,
  isHeld: true,
  status: (place, { holders }) => holders.status(place),
};
