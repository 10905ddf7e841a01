// What may still call an activity, a plugin's trigger or a workflow: active flows, schedules and open runs. It is all
// read from Temporal with no worker, so it works before a host's first load and with no host at all.
import { type AnyNode, type ExpressionStatement, type FunctionExpression, parse } from 'acorn';
import { fullAncestor as walk } from 'acorn-walk';
import pLimit from 'p-limit';
import { remember } from '../common/memo.ts';
import { type ActiveTrigger, StateStore } from '../flows/activation/state.ts';
import { callsOf, type Step, stepsIn, type Target } from '../flows/plan.ts';
import { FLOW_WORKFLOWS, isCallArgument, isRunArgument, WORKFLOWS } from '../flows/runs/recorded/protocol.ts';
import { TRIGGER_KINDS } from '../flows/triggers/kinds.ts';
import { readEvent } from '../temporal/history.ts';
import { callQueueOf, flowQueueOf } from '../temporal/names.ts';
import {
  argumentOf,
  eventsOf,
  type ListedRun,
  listRuns,
  openCalls,
  plainValue,
  queryOf,
  READS_AT_ONCE,
} from '../temporal/open-runs.ts';
import type { TemporalServer } from '../temporal/server.ts';
import type { WorkflowPlugin } from '../workflows/host-bundle.ts';
import { NAMES_SHOWN, pendingSchedules, type Uses } from '../workflows/uses.ts';

/** Something that callers are about to lose. */
export interface Withdrawn {
  readonly name: string;
  /** Its name without its plugin's prefix, which is how that plugin's own workflows call it. */
  readonly handler: string;
  readonly plugin: string;
  /** It stays, but as a private activity, which only workflows and schedules may call. */
  readonly staysPrivate?: boolean;
}

type WorkflowCode = Pick<WorkflowPlugin, 'descriptor' | 'code'>;

/** How many calls of each name something makes in all. Infinity where that is not known. */
type Calls = ReadonlyMap<string, number>;
type CallsByType = ReadonlyMap<string, Calls>;

interface Caller {
  readonly name: string;
  readonly calls: Calls;
  /** The flow whose plan it follows. */
  readonly flow?: string;
}

type CallingRun = Caller & { readonly run: ListedRun };

/** What one statement at the top level of a plugin's compiled workflow code refers to. */
interface References {
  readonly variables: Set<string>;
  /** Strings, as in `activity('Ship')`, and the properties that it reads, as of `proxyActivities()`. */
  readonly names: Set<string>;
}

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
  for (const { name, staysPrivate } of withdrawn) {
    const needsIt = ({ calls: made, flow }: Caller): boolean => made.has(name) && (flow !== undefined || !staysPrivate);
    const active = flows.filter(needsIt).map((flow) => flow.name);
    // An active flow's schedules go with it.
    const ownSchedules = schedules.filter((each) => needsIt(each) && !active.includes(each.flow ?? ''));
    uses.push({
      flows: active,
      schedules: ownSchedules.map((each) => each.name),
      openRuns: [
        ...(await stillToCall(name, runs.filter(needsIt), server)),
        ...calls.filter(({ activity }) => activity === name).map(({ id }) => id),
      ],
    });
  }
  return uses;
}

/** By workflow type, for the types that may call something withdrawn. A workflow that is itself withdrawn counts as its own caller. */
function callsOfWorkflows(withdrawn: readonly Withdrawn[], plugins: readonly WorkflowCode[]): CallsByType {
  const byType = new Map(withdrawn.map(({ name }) => [name, new Map([[name, Infinity]])]));
  for (const plugin of plugins) {
    const { descriptor } = plugin;
    const mentions = mentionsOf(plugin);
    for (const { name, handler, plugin: owner } of withdrawn) {
      // In a plugin's code, the name of one of its own handlers means that handler.
      const isShadowed = descriptor.activities.some((own) => own.handler === name && own.name !== name);
      const spellings = isShadowed ? [] : owner === descriptor.name ? [name, handler] : [name];
      for (const [type, mentioned] of mentions) {
        if (spellings.some((spelling) => mentioned.has(spelling)))
          remember(byType, type, () => new Map<string, number>()).set(name, Infinity);
      }
    }
  }
  return byType;
}

async function activeFlows(server: TemporalServer, service: string): Promise<Caller[]> {
  const activations = await new StateStore(server, service).activations();
  return activations.map(({ flow, triggers }) => {
    const names = triggers.flatMap((trigger) => [...callsIn(trigger.plan.steps).keys(), ...sourceOf(trigger)]);
    return { name: flow, flow, calls: new Map(names.map((name) => [name, Infinity])) };
  });
}

/** The activity that a poll calls, or a plugin's listener. */
function sourceOf({ kind, settings }: ActiveTrigger): string[] {
  const written = settings[TRIGGER_KINDS.get(kind)?.calleeSetting ?? ''];
  return typeof written === 'string' ? written.split('.').slice(-1) : [];
}

async function callingSchedules(byType: CallsByType, server: TemporalServer, service: string): Promise<Caller[]> {
  const isWanted = (type: string): boolean => byType.has(type) || type === WORKFLOWS.run || type === 'RiserCall';
  return (await pendingSchedules(server, service, isWanted)).map(({ name, action }) => {
    const calls = byType.get(action.workflowType);
    return calls ? { name, calls } : { name, ...callsOfArgument(plainValue(action.args[0])) };
  });
}

/** Runs of one version of a trigger share a plan, so thousands of them cost one reading. */
async function callingRuns(byType: CallsByType, server: TemporalServer, service: string): Promise<CallingRun[]> {
  const limit = pLimit(READS_AT_ONCE);
  const plans = new Map<string, Promise<Omit<Caller, 'name'>>>();
  const callerOf = async (run: ListedRun): Promise<Omit<Caller, 'name'> | undefined> => {
    const { taskQueue, memo, searchAttributes } = run.raw;
    if (taskQueue === service) return { calls: byType.get(run.workflow) ?? new Map() };
    const isFlow = taskQueue === flowQueueOf(service) && FLOW_WORKFLOWS.includes(run.workflow);
    if (!isFlow && taskQueue !== callQueueOf(service)) return undefined;
    // A schedule keeps the memo that it was created with, whatever version it starts now.
    const label = searchAttributes?.indexedFields?.TemporalScheduledById ? undefined : memo?.fields?.flow;
    const key = label ? new TextDecoder().decode((await server.unseal([label]))[0]!.data!) : run.runId;
    return remember(plans, key, () => limit(async () => callsOfArgument(plainValue(await argumentOf(server, run)))));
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
    const each = loop || within.length > 0 ? Infinity : 1;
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
async function stillToCall(name: string, runs: readonly CallingRun[], server: TemporalServer): Promise<string[]> {
  const found: string[] = [];
  const unread: string[] = [];
  await pLimit(READS_AT_ONCE).map(runs, async ({ run, calls }) => {
    if (found.length >= NAMES_SHOWN) unread.push(run.id);
    else if ((await callsMade(name, run, server)) < calls.get(name)!) found.push(run.id);
  });
  return [...found.sort(), ...unread];
}

/** Infinity for a run that has ended. */
async function callsMade(name: string, run: ListedRun, server: TemporalServer): Promise<number> {
  const calls = new Set<number>();
  let made = 0;
  let last: string | undefined;
  for await (const event of eventsOf(server, run)) {
    const { type, attributes } = readEvent(event);
    const { activityType, workflowType, scheduledEventId, initiatedEventId } = attributes;
    if ((activityType ?? workflowType)?.name === name) calls.add(Number(event.eventId));
    const isResult = type === 'ActivityTaskCompleted' || type === 'ChildWorkflowExecutionCompleted';
    if (isResult && calls.has(Number(scheduledEventId ?? initiatedEventId))) made += 1;
    last = type;
  }
  const isOpen =
    last !== undefined && !/^WorkflowExecution(?:Completed|Failed|TimedOut|Canceled|Terminated)$/.test(last);
  return isOpen ? made : Infinity;
}

/**
 * The names that the compiled code of each workflow type mentions, with that of its helpers and of the children that it
 * starts. A name that a run computes, or is given, is not found.
 */
export function mentionsOf({ descriptor, code }: WorkflowCode): Map<string, Set<string>> {
  const [wrapper] = parse(code.bundle.code, { ecmaVersion: 'latest' }).body as [ExpressionStatement];
  const declaring = new Map<string, References[]>();
  const variablesOfExport = new Map<string, string[]>();
  const forAll: References[] = [];
  for (const statement of (wrapper.expression as FunctionExpression).body.body) {
    if (statement.type === 'ExpressionStatement' && keepsName(statement.expression)) continue;
    const exported = exportsIn(statement).filter(([name]) => code.exports.includes(name));
    for (const [name, value] of exported)
      remember(variablesOfExport, name, () => []).push(...referencesIn(value).variables);
    if (exported.length > 0) continue;
    const declared = declaredBy(statement);
    if (declared.length === 0) forAll.push(referencesIn(statement));
    for (const [variable, references] of declared) remember(declaring, variable, () => []).push(references);
  }

  const statementsOf = (name: string): References[] => {
    const variables = variablesOfExport.get(name) ?? declaring.keys();
    return [...variables].flatMap((variable) => declaring.get(variable) ?? []);
  };
  const mentionedBy = (workflow: string): Set<string> => {
    const reached = new Set([...forAll, ...statementsOf(workflow)]);
    for (const { variables, names } of reached) {
      const children = code.exports.filter((name) => names.has(name) || names.has(descriptor.prefix + name));
      const next = [...[...variables].flatMap((name) => declaring.get(name) ?? []), ...children.flatMap(statementsOf)];
      for (const references of next) reached.add(references);
    }
    return new Set([...reached].flatMap(({ names }) => [...names]));
  };
  return new Map(code.exports.map((name) => [descriptor.prefix + name, mentionedBy(name)]));
}

/** The compiler lists a module's exports as `__export(module, { Name: () => variable })`. */
function exportsIn(statement: AnyNode): [string, AnyNode][] {
  const call = statement.type === 'ExpressionStatement' ? statement.expression : undefined;
  if (call?.type !== 'CallExpression' || nameOf(call.callee) !== '__export') return [];
  const [, list] = call.arguments;
  if (list?.type !== 'ObjectExpression') return [];
  return list.properties.flatMap((each) => (each.type === 'Property' ? [[nameOf(each.key), each.value]] : []));
}

/** The compiler keeps a function's name with `__name(value, 'Name')`, which neither calls nor mentions it. */
function keepsName(node: AnyNode | undefined): boolean {
  return node?.type === 'CallExpression' && nameOf(node.callee) === '__name';
}

function declaredBy(statement: AnyNode): [variable: string, references: References][] {
  const declaring = (pattern: AnyNode, references: References): [string, References][] =>
    [...referencesIn(pattern).variables].map((variable) => [variable, references]);
  if (statement.type === 'FunctionDeclaration' || statement.type === 'ClassDeclaration')
    return declaring(statement.id!, referencesIn(statement));
  if (statement.type !== 'VariableDeclaration') return [];
  return statement.declarations.flatMap((declarator) => {
    const { id, init } = declarator;
    if (id.type !== 'ObjectPattern' || !init) return declaring(id, referencesIn(declarator));
    // In `const { Charge, Ship } = proxyActivities()`, each variable stands for one name.
    return id.properties.flatMap((each) => {
      const references = referencesIn(init);
      if (each.type === 'Property') references.names.add(nameOf(each.key));
      return declaring(each.type === 'Property' ? each.value : each.argument, references);
    });
  });
}

function referencesIn(root: AnyNode): References {
  const references: References = { variables: new Set(), names: new Set() };
  walk(root, (node, _state, ancestors) => {
    if (node.type === 'Literal' && keepsName(ancestors.at(-2))) return;
    if (node.type === 'Identifier') references.variables.add(node.name);
    else if (node.type === 'Literal' || node.type === 'TemplateElement') references.names.add(nameOf(node));
    else if (node.type === 'MemberExpression' && !node.computed) references.names.add(nameOf(node.property));
    else if (node.type === 'ObjectPattern')
      for (const each of node.properties) if (each.type === 'Property') references.names.add(nameOf(each.key));
  });
  return references;
}

function nameOf(node: AnyNode): string {
  if (node.type === 'TemplateElement') return node.value.cooked ?? '';
  return node.type === 'Identifier' ? node.name : node.type === 'Literal' ? String(node.value) : '';
}
