import { type ActivityOptions, executeChild, scheduleActivity, uuid4, workflowInfo } from '@temporalio/workflow';
import { readJson, writeJson } from '../../envelope/exact-json.ts';
import type { Schema } from '../../schema/contract.ts';
import { withGettersRead } from '../../schema/getters.ts';
import { prepareInput } from '../../schema/prepare-input.ts';
import type { InputIn, NameIn, OutputIn } from '../author/hooks.ts';
import { type Callee, calleeOf, fullName } from './catalog.ts';
import { enveloped } from './converter.ts';

/** The activities of a project, private ones included, as `{ Name: { input; output } }`. `riser types` fills it in. */
export interface Activities {}

/** For an activity that this host lacks: another host on the queue, or another service, may have it. */
const UNKNOWN: Callee = { isWorkflow: false, startToCloseMs: 30_000, attempts: 3 };

/**
 * A function that calls an activity of the host. What the options leave out comes from the activity's descriptor.
 * One of kind workflow runs as a child, whose run time is `startToCloseTimeout`.
 */
export function activity<Name extends NameIn<Activities>>(
  name: Name,
  given: ActivityOptions = {},
): (input: InputIn<Activities, Name>) => Promise<OutputIn<Activities, Name>> {
  return async (value) => {
    const isOurs = (given.taskQueue ?? workflowInfo().taskQueue) === workflowInfo().taskQueue;
    const callee = (isOurs && calleeOf(fullName(name))) || UNKNOWN;
    const options = withDefaults(given, callee);
    const input = withGettersRead(callee.input, value ?? {});
    const args = [callee.input && callee.isGuarded ? guarded(fullName(name), callee.input, input) : input];
    if (!callee.isWorkflow) return scheduleActivity(name, args, options);
    return executeChild(name as string, {
      args,
      workflowId: `${workflowInfo().workflowId}/${name}/${uuid4()}`,
      workflowRunTimeout: options.startToCloseTimeout,
      workflowExecutionTimeout: options.scheduleToCloseTimeout,
      retry: options.retry,
    });
  };
}

/** An older host may take the task, so it gets a renamed field under both names, and is told which fields are critical. */
function guarded(name: string, schema: Schema, input: unknown): unknown {
  const copy = readJson(writeJson(input));
  const critical = prepareInput(schema, copy);
  return critical.length > 0 ? enveloped(name, copy, { 'must-understand': critical.join(',') }) : copy;
}

function withDefaults(options: ActivityOptions, { startToCloseMs, heartbeatMs, attempts }: Callee): ActivityOptions {
  return {
    startToCloseTimeout: options.scheduleToCloseTimeout === undefined ? startToCloseMs : undefined,
    heartbeatTimeout: heartbeatMs,
    ...options,
    retry: { maximumAttempts: attempts, ...options.retry },
  };
}
