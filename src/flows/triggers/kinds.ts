import { callTrigger } from './call.ts';
import { failureTrigger } from './failure/failure.ts';
import { formTrigger } from './form/form.ts';
import { hookTrigger } from './hook.ts';
import { pluginTrigger } from './plugin.ts';
import { pollTrigger } from './poll/poll.ts';
import { routeTrigger } from './route/route.ts';
import { scheduleTrigger, timerTrigger } from './schedule.ts';
import { socketTrigger } from './socket/socket.ts';
import type { TriggerKind } from './trigger.ts';
import { webhookTrigger } from './webhook/webhook.ts';

/** Every kind of trigger, by its key in a flow. */
export const TRIGGER_KINDS: ReadonlyMap<string, TriggerKind> = new Map<string, TriggerKind>([
  ['route', routeTrigger],
  ['socket', socketTrigger],
  ['webhook', webhookTrigger],
  ['schedule', scheduleTrigger],
  ['timer', timerTrigger],
  ['poll', pollTrigger],
  ['form', formTrigger],
  ['failure', failureTrigger],
  ['plugin', pluginTrigger],
  ['hook', hookTrigger],
  ['call', callTrigger],
]);
