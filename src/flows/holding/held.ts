import type { TriggerKind } from '../triggers/trigger.ts';

/** What the kinds have in common that one host at a time works, by turns. */
export const HELD: Pick<TriggerKind, 'claim' | 'isRecorded' | 'withdraw' | 'status'> = {
  claim: () => undefined,
  isRecorded: () => true,
  withdraw: (place, { holders }) => holders.withdraw(place),
  status: (place, { holders }) => holders.status(place),
};
