// What a run that holds a `ReleasedRef` asks of a host. Each gives its value back whole.
import { Context } from '@temporalio/activity';
import { lazy } from '../../../common/memo.ts';
import { serveTask, type TaskParts } from '../../../host/attempts/attempt.ts';
import { TaskAnswer } from '../../../host/attempts/stored-payloads.ts';
import type { HostContext } from '../../../host/running-plugin.ts';
import { type TaskHandler, taskOf } from '../../../temporal/tasks.ts';
import { Raw } from '../../json.ts';
import { inputFor, readPayload, valueOf } from '../large-values.ts';
import { type Activity, helperActivity, rethrowAsFinal, whileAlive } from '../recorded/activities.ts';
import { ACTIVITIES, binaryPayload, type CallArgument, fromPayload, toPayload } from '../recorded/protocol.ts';

type Parts = TaskParts & Pick<HostContext, 'settings' | 'files'>;

export function releasedActivities(parts: Parts): Record<string, Activity> {
  const { settings, files } = parts;
  const relay = relayHandler(parts);
  return {
    [ACTIVITIES.call]: (payload) => relay(taskOf(Context.current()), [payload]),
    [ACTIVITIES.resolve]: helperActivity(parts, async (ref) =>
      toPayload({ value: await valueOf(await readPayload(ref), settings) }),
    ),
    // An older host has scheduled these two.
    [ACTIVITIES.keep]: helperActivity(parts, async ({ data }) => toPayload(await files.write(data!, true))),
    [ACTIVITIES.read]: helperActivity(parts, async (id) => binaryPayload(await files.read(fromPayload(id)))),
  };
}

/** Makes the input of a step's call, and the call, whether it came on the flows' queue or on a lane. */
export function relayHandler(parts: Parts): TaskHandler {
  return async (task, [payload]) => {
    const argument = lazy(() => fromPayload<CallArgument>(payload!));
    const answer = new TaskAnswer(parts.server, task, (output) => toPayload({ value: new Raw(output) }));
    const output = await serveTask(
      parts,
      task,
      () => argument().target.activity,
      async () => {
        const { flow, target, label, input, trace, metadata: given, hasUndo } = argument();
        const writing = inputFor(target, input, given, parts.settings).catch(rethrowAsFinal);
        const { json, metadata } = await whileAlive(task, writing);
        const served = parts.dispatcher.find(target.activity);
        if ('code' in served) return served;
        const key = `${task.info.workflowExecution?.workflowId}/${task.info.activityId}`;
        const origin = { key, binding: flow, step: label, metadata, trace };
        return { served, input: json, origin, isReported: hasUndo === true, keepLarge: answer.keepLarge };
      },
    );
    return answer.for(output);
  };
}
