// Gives each run of a worker an `Outbox`, and stores the results of the activities that the SDK runs for that worker.
import { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import type { RunWrapper } from '../sdk-internals.ts';
import type { LargePayloads } from './large-payloads.ts';
import { holderOfTask, isOfFlows } from './marks.ts';
import { Outbox } from './outbox.ts';

type Activity = (...args: Payload[]) => Promise<Payload | undefined>;

/** How long a result waits for a store that fails. */
const PATIENCE_MS = 30_000;

/** A local activity finds its run here. A run that is evicted is forgotten with its sandbox. */
const outboxes = new Map<string, WeakRef<Outbox>>();
const forgetting = new FinalizationRegistry<string>((runId) => outboxes.get(runId)?.deref() ?? outboxes.delete(runId));

export function withOutbox(large: LargePayloads): RunWrapper {
  return (run, activate) => {
    const outbox = new Outbox(run, activate, large);
    outboxes.set(run.runId, new WeakRef(outbox));
    forgetting.register(outbox, run.runId);
    return (activation) => outbox.activate(activation);
  };
}

/** In a local activity, whether the result of its run may be a reference. */
export function mayEndWithReference(runId: string): boolean {
  return outboxes.get(runId)?.deref()?.isCallerMarked ?? false;
}

/** In a sink, whether its run fails because its result is too large. The run's code does not know. */
export function isEndRefused(runId: string): boolean {
  return outboxes.get(runId)?.deref()?.isEndRefused ?? false;
}

/** Only the service's own runs call these activities. The one named `default` leads to plugins' handlers. */
export function storingResults(large: LargePayloads, activities: object): Record<string, Activity> {
  const storing = (name: string, activity: Activity): Activity =>
    async function (...args) {
      const { info } = Context.current();
      const deadline = Date.now() + Math.min(PATIENCE_MS, (info.startToCloseTimeoutMs || Infinity) / 2);
      const result = await activity(...args);
      if (!result) return result;
      const outbox = info.isLocal ? outboxes.get(info.workflowExecution!.runId)?.deref() : undefined;
      const need = outbox ? outbox.needOfLocal(result) : large.needOf([result], isOfFlows(info.workflowType));
      if (!need) return result;
      return large.keep(result, need, holderOfTask(info), deadline).catch((error: Error) => {
        // A step of the host's has few attempts, and a run must not fail for an outage.
        if (!outbox || name === 'default') throw error;
        outbox.failTask(error);
        return undefined;
      });
    };
  const entries = Object.entries(activities as Record<string, Activity>);
  return Object.fromEntries(entries.map(([name, activity]) => [name, storing(name, activity)]));
}
