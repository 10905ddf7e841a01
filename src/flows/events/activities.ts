import { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { CallError } from '../../common/failure.ts';
import type { PollingSlots } from '../../host/attempts/admission.ts';
import type { Settings } from '../../settings/settings.ts';
import { taskOf } from '../../temporal/tasks.ts';
import { valueOf } from '../runs/large-values.ts';
import { type Activity, rethrowAsFinal, whileAlive } from '../runs/recorded/activities.ts';
import { fromPayload, toPayload } from '../runs/recorded/protocol.ts';
import type { Events } from './events.ts';
import { EVENT_ACTIVITIES, type Offer, type SendArgument, type WaitArgument } from './protocol.ts';

/** What recorded runs and mailboxes ask of a host. Each may be repeated, and is until it succeeds or is refused. */
export function eventActivities(events: Events, settings: Settings, slots: PollingSlots): Record<string, Activity> {
  const activity =
    <Argument>(work: (argument: Argument) => Promise<unknown>): Activity =>
    async (payload) => {
      // At once, since a send waits for an offer, which this very worker may have to take.
      slots.taskArrived(undefined, 0);
      return toPayload((await whileAlive(taskOf(Context.current()), work(fromPayload(payload)))) ?? null);
    };
  const send = async (argument: SendArgument): Promise<void> => {
    const { workflowId } = Context.current().info.workflowExecution!;
    const body = await valueOf(argument.body, settings).catch(rethrowAsFinal);
    await events.sendForStep(workflowId, { ...argument, body }).catch(rethrowRefusal);
  };
  return {
    [EVENT_ACTIVITIES.send]: activity(send),
    [EVENT_ACTIVITIES.wait]: activity((argument: WaitArgument) => events.enter(argument).catch(rethrowRefusal)),
    [EVENT_ACTIVITIES.offer]: activity((offer: Offer) => events.offer(offer)),
  };
}

function rethrowRefusal(error: unknown): never {
  if (!(error instanceof CallError) || error.status >= 500) throw error;
  throw ApplicationFailure.nonRetryable(error.message, error.code, ...error.violations.map((each) => toPayload(each)));
}
