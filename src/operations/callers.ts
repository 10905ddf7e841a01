// What may still call an activity, a plugin's trigger or a workflow: active flows, schedules and open runs. It is all
// read from Temporal with no worker, so it works before a host's first load and with no host at all.
import type { Payload } from '@temporalio/common';
import pLimit from 'p-limit';
import { writeJson } from '../common/exact-json.ts';
import { remember } from '../common/memo.ts';
import { isReference } from '../envelope/references.ts';
import { type ActiveTrigger, StateStore } from '../flows/activation/state.ts';
import { ownNamesIn } from '../flows/catalog.ts';
import { callsOf, type Step, stepsIn, type Target } from '../flows/plan.ts';
import { messageIn } from '../flows/runs/large-values.ts';
import { FLOW_WORKFLOWS, isCallArgument, isRunArgument, WORKFLOWS } from '../flows/runs/recorded/protocol.ts';
import { TRIGGER_KINDS } from '../flows/triggers/kinds.ts';
import { jsonIn } from '../host/shown-payloads.ts';
import { readEvent } from '../temporal/history.ts';
import { callQueueOf, flowQueueOf } from '../temporal/names.ts';
import {
  argumentOf,
  eventsOf,
  type ListedRun,
  listRuns,
  openCalls,
  payloadsIn,
  plainValue,
  queryOf,
  READS_AT_ONCE,
} from '../temporal/open-runs.ts';
import type { TemporalServer } from '../temporal/server.ts';
import { NAMES_SHOWN, pendingSchedules, type Uses } from '../workflows/uses.ts';
import { mentionsOf, type WorkflowCode } from './mentions.ts';

/** Something that callers are about to lose. */
export interface Withdrawn {
  readonly name: string;
  /** Its name without its plugin's prefix, which is how that plugin's own workflows call it. */
  readonly handler: string;
  readonly plugin: string;
  /** It stays, but as a private activity, which only workflows and schedules may call. */
  readonly staysPrivate?: boolean;
}

/** How many calls of each name something makes in all. Infinity where that is not known. */
type Calls = ReadonlyMap<string, number>;
type CallsByType = ReadonlyMap<string, Omit<Caller, 'name'>>;

interface Caller {
  readonly name: string;
  readonly calls: Calls;
  /** It works out the names that it calls, so it may call any that it has been given. */
  readonly computesNames?: boolean;
  /** The flow whose plan it follows. */
  readonly flow?: string;
}

type CallingSchedule = Caller & { readonly args: readonly Payload[] };
type CallingRun = Caller & { readonly run: ListedRun };

/** The uses of each of `withdrawn`, in its order. `plugins` have the workflow code that open runs will go on with. */
export async function callersOf(
  withdrawn: readonly Withdrawn[],
  plugins: readonly WorkflowCode[],
  server: TemporalServer,
  service: string,
): Promise<Uses[]> {
  const byType = callsOfWorkflows(withdrawn, plugins);
  const [flows, schedules, runs, calls] = await Promise.all([
    activeFlows(server, service),
    callingSchedules(byType, server, service),
    callingRuns(byType, server, service),
    openCalls(server, service),
  ]);
  const uses: Uses[] = [];
  for (const lost of withdrawn) {
    const { name, staysPrivate } = lost;
    const needsIt = ({ calls: made, flow, computesNames }: Caller): boolean =>
      (made.has(name) || computesNames === true) && (flow !== undefined || !staysPrivate);
    const active = flows.filter(needsIt).map((flow) => flow.name);
    // An active flow's schedules go with it.
    const ownSchedules = schedules
      .filter((each) => needsIt(each) && !active.includes(each.flow ?? ''))
      .filter((each) => each.calls.has(name) || isGiven(lost, each.args));
    uses.push({
      flows: active,
      schedules: ownSchedules.map((each) => each.name),
      openRuns: [
        ...(await stillToCall(lost, runs.filter(needsIt), server)),
        ...calls.filter(({ activity }) => activity === name).map(({ id }) => id),
      ],
    });
  }
  return uses;
}

/** By workflow type, for the types that may call something withdrawn. A workflow that is itself withdrawn counts as its own caller. */
function callsOfWorkflows(withdrawn: readonly Withdrawn[], plugins: readonly WorkflowCode[]): CallsByType {
  const byType = new Map<string, Omit<Caller, 'name'>>();
  for (const plugin of plugins) {
    const { descriptor } = plugin;
    for (const [type, { names, fragments, computesNames }] of mentionsOf(plugin)) {
      const isMentioned = (spelling: string): boolean =>
        names.has(spelling) || (computesNames && [...fragments].some((fragment) => spelling.includes(fragment)));
      const called = withdrawn.filter(({ name, handler, plugin: owner }) => {
        // In a plugin's code, the name of one of its own handlers means that handler.
        const isShadowed = descriptor.activities.some((own) => own.handler === name && own.name !== name);
        return (isShadowed ? [] : owner === descriptor.name ? [name, handler] : [name]).some(isMentioned);
      });
      const calls = new Map(called.map(({ name }) => [name, Infinity]));
      if (calls.size > 0 || computesNames) byType.set(type, { calls, computesNames });
    }
  }
  for (const { name } of withdrawn) if (!byType.has(name)) byType.set(name, { calls: new Map() });
  return new Map(
    [...byType].map(([type, each]) => [type, { ...each, calls: new Map(each.calls).set(type, Infinity) }]),
  );
}

/** Whether any of the payloads has the name as a string, in any case. */
function isGiven({ name, handler }: Withdrawn, payloads: readonly Payload[]): boolean {
  // A stored payload is too large to search for every run.
  if (payloads.some(isReference)) return true;
  const spellings = [name, handler].map((spelling) => JSON.stringify(spelling).toLowerCase());
  const texts = payloads.map((payload) => writeJson([jsonIn(payload, 'input'), jsonIn(payload, 'output')]));
  return texts.some((text) => spellings.some((spelling) => text.toLowerCase().includes(spelling)));
}

async function activeFlows(server: TemporalServer, service: string): Promise<Caller[]> {
  const activations = await new StateStore(server, service).activations();
  return activations.map(({ flow, triggers }) => {
    const names = triggers.flatMap((trigger) => [...callsIn(trigger.plan.steps).keys(), ...sourceOf(trigger, service)]);
    return { name: flow, flow, calls: new Map(names.map((name) => [name, Infinity])) };
  });
}

/** The activity that a poll calls, or a plugin's listener. */
function sourceOf({ kind, settings }: ActiveTrigger, service: string): string[] {
  const written = settings[TRIGGER_KINDS.get(kind)?.calleeSetting ?? ''];
  return typeof written === 'string' ? ownNamesIn(written, service) : [];
}

async function callingSchedules(
  byType: CallsByType,
  server: TemporalServer,
  service: string,
): Promise<CallingSchedule[]> {
  const isWanted = (type: string): boolean => byType.has(type) || type === WORKFLOWS.run || type === 'RiserCall';
  return (await pendingSchedules(server, service, isWanted)).map(({ name, action }) => {
    const { workflowType, args } = action;
    return { name, args, ...(byType.get(workflowType) ?? callsOfArgument(plainValue(args[0]))) };
  });
}

/** Runs of one version of a trigger share a plan, so thousands of them cost one reading. */
async function callingRuns(byType: CallsByType, server: TemporalServer, service: string): Promise<CallingRun[]> {
  const limit = pLimit(READS_AT_ONCE);
  const plans = new Map<string, Promise<Omit<Caller, 'name'>>>();
  const callerOf = async (run: ListedRun): Promise<Omit<Caller, 'name'> | undefined> => {
    const { taskQueue, memo, searchAttributes } = run.raw;
    if (taskQueue === service) return byType.get(run.workflow) ?? byType.get('default');
    const isFlow = taskQueue === flowQueueOf(service) && FLOW_WORKFLOWS.includes(run.workflow);
    if (!isFlow && taskQueue !== callQueueOf(service)) return undefined;
    // A schedule keeps the memo that it was created with, whatever version it starts now.
    const label = searchAttributes?.indexedFields?.TemporalScheduledById ? undefined : memo?.fields?.flow;
    const key = label ? new TextDecoder().decode((await server.unseal([label]))[0]!.data!) : run.runId;
    return remember(plans, key, () =>
      limit(async () => callsOfArgument(await messageIn(await argumentOf(server, run)))),
    );
  };
  const runs = await listRuns(server, queryOf(service, { status: 'running' }));
  const found = await Promise.all(runs.map(callerOf)).finally(() => limit.clearQueue());
  return runs.flatMap((run, index) => (found[index] ? { ...found[index], name: run.id, run } : []));
}

/** Of a flow's run, one step of an unrecorded run, or a durable call. */
function callsOfArgument(argument: unknown): Omit<Caller, 'name'> {
  const { flow, activity } = Object(argument) as { flow?: string; activity?: string };
  if (isRunArgument(argument)) return { flow, calls: callsIn(argument.failed ? [] : argument.plan.steps) };
  const [name] = isCallArgument(argument) ? localName(argument.target) : [activity];
  return { flow, calls: new Map(name === undefined ? [] : [[name, 1]]) };
}

/** Undos and a form's notification count as calls. */
function callsIn(steps: readonly Step[]): Calls {
  const calls = new Map<string, number>();
  for (const { loop, within, action } of stepsIn(steps)) {
    const each = loop || within.some((outer) => outer.loop) ? Infinity : 1;
    for (const name of callsOf(action).flatMap(({ target }) => localName(target)))
      calls.set(name, (calls.get(name) ?? 0) + each);
  }
  return calls;
}

function localName(target: Target): string[] {
  return target.queue === undefined ? [target.activity] : [];
}

/**
 * Leaves out the runs that have ended, or have made all their calls of the name. Once enough are found to fill a
 * message, the rest are included without reading their histories.
 */
async function stillToCall(lost: Withdrawn, runs: readonly CallingRun[], server: TemporalServer): Promise<string[]> {
  const found: string[] = [];
  const unread: string[] = [];
  await pLimit(READS_AT_ONCE).map(runs, async (each) => {
    if (found.length < NAMES_SHOWN) {
      if (await mayYetCall(lost, each, server)) found.push(each.name);
    } else if (each.calls.has(lost.name)) unread.push(each.name);
  });
  return [...found.sort(), ...unread];
}

async function mayYetCall(lost: Withdrawn, { run, calls }: CallingRun, server: TemporalServer): Promise<boolean> {
  const { name } = lost;
  const begun = new Set<number>();
  let planned = calls.get(name) ?? 0;
  let made = 0;
  let last: string | undefined;
  for await (const event of eventsOf(server, run)) {
    const { type, attributes } = readEvent(event);
    const { activityType, workflowType, scheduledEventId, initiatedEventId } = attributes;
    if ((activityType ?? workflowType)?.name === name) begun.add(Number(event.eventId));
    const isResult = type === 'ActivityTaskCompleted' || type === 'ChildWorkflowExecutionCompleted';
    if (isResult && begun.has(Number(scheduledEventId ?? initiatedEventId))) made += 1;
    if (planned === 0 && (begun.size > 0 || isGiven(lost, await payloadsIn(server, event)))) planned = Infinity;
    last = type;
  }
  const isOpen =
    last !== undefined && !/^WorkflowExecution(?:Completed|Failed|TimedOut|Canceled|Terminated)$/.test(last);
  return isOpen && made < planned;
}
