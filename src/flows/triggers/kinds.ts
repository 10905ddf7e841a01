import { hookTrigger } from './hook.ts';
import { routeTrigger } from './route/route.ts';
import type { TriggerKind } from './trigger.ts';

/** Every kind of trigger, by its key in a flow. */
export const TRIGGER_KINDS: ReadonlyMap<string, TriggerKind> = new Map<string, TriggerKind>([
  ['route', routeTrigger],
  ['hook', hookTrigger],
]);
