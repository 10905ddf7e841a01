import type { FlowListing, TriggerListing } from '../../resources/flows.ts';
import { within } from '../../host/core.ts';
import type { Standing } from '../listings.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Status } from '../triggers/trigger.ts';

/** A listing does without what Temporal has not said in this time. */
const PATIENCE_MS = 5000;

/** Adds what only Temporal knows of the triggers: pauses, deletions, failures and next times. */
export async function withStatuses<Listing extends FlowListing>(flow: Listing, standing: Standing): Promise<Listing> {
  const { state, schedules, listeners } = standing;
  const ask = (trigger: TriggerListing): Promise<Status> | undefined => {
    const kind = TRIGGER_KINDS.get(trigger.kind);
    const place = { flow: flow.name, name: trigger.name };
    if (kind?.schedule) return state && schedules?.status(state, place);
    return trigger.state === 'listening' ? kind?.status?.(place, listeners.services) : undefined;
  };
  const withStatus = async (trigger: TriggerListing): Promise<TriggerListing> => {
    let status: Status = {};
    const asked = ask(trigger)?.then((given) => (status = given));
    if (!asked) return trigger;
    await within(PATIENCE_MS, Promise.allSettled([asked]));
    return { ...trigger, ...status };
  };
  return { ...flow, triggers: await Promise.all(flow.triggers.map(withStatus)) };
}
