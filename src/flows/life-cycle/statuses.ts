import type { FlowListing, TriggerListing } from '../../resources/flows.ts';
import { within } from '../../host/core.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import type { Services, Status } from '../triggers/trigger.ts';

/** A listing does without what Temporal has not said in this time. */
const PATIENCE_MS = 5000;

/** Adds what only Temporal knows of the triggers that listen: pauses, failures and next times. */
export async function withStatuses<Listing extends FlowListing>(flow: Listing, services: Services): Promise<Listing> {
  const withStatus = async (trigger: TriggerListing): Promise<TriggerListing> => {
    const kind = TRIGGER_KINDS.get(trigger.kind);
    if (trigger.state !== 'listening' || !kind?.status) return trigger;
    let status: Status = {};
    const asked = kind.status({ flow: flow.name, name: trigger.name }, services).then((given) => (status = given));
    await within(PATIENCE_MS, Promise.allSettled([asked]));
    return { ...trigger, ...status };
  };
  return { ...flow, triggers: await Promise.all(flow.triggers.map(withStatus)) };
}
