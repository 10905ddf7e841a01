import { CallError, refuse } from '../../common/failure.ts';
import type { JsonObject } from '../../common/json.ts';
import type { CompiledFlow, CompiledTrigger } from '../compiler/compile.ts';
import { withoutSecrets } from '../compiler/shapes.ts';
import { plainCopy, textOf } from '../json.ts';
import { reach, statusVariable } from '../plan.ts';
import { sharedIn, sharedVariable } from '../shared-variables.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { settingsOf } from './listeners.ts';
import { digestOf, type FlowSetUp, type ListedUndo, type RunPlan, SetUp } from './set-up.ts';
import type { ActiveTrigger, Bake, State, StoredUndo } from './state.ts';
import { keysOf, mayHaveMade, piecesOf, refuseUndone, standingKeys, storedUndo, withStored } from './undos.ts';

/** A larger value is stored only if something reads it. A later reader has its flow baked again. */
const MAX_UNREAD_LENGTH = 4096;

/** The files of a project, as far as bakes go. */
type Files = readonly { readonly name: string; readonly program: CompiledFlow | undefined }[];

export interface BakeOrder {
  readonly programs: readonly CompiledFlow[];
  /** They hold the flows that `programs` read. */
  readonly files: Files;
  /** What earlier commands have stored. */
  readonly state?: State;
  /** The same after a failure, since another host may have stored more by then. */
  readonly latestState?: () => Promise<State>;
  /** One of `programs` that has a current bake keeps it. */
  readonly keepsCurrent?: boolean;
  /** Stores the outcome. If it rejects, the set-up is undone. */
  readonly store?: (baked: Baked) => Promise<void>;
}

export interface Baked {
  /** Those of `programs` in their order, and then of the flows that they read. */
  readonly bakes: readonly Bake[];
  /** Those of them that this command has made. */
  readonly made: readonly Bake[];
  /** Oldest first. */
  readonly undos: readonly StoredUndo[];
}

/**
 * Runs the infra steps and all that the triggers' inputs need, for some flows and for those that they read and that
 * have no current bake. A failure undoes what all of them have made.
 */
export async function bake(order: BakeOrder, runPlan: RunPlan): Promise<Baked> {
  const { files, state } = order;
  const { programs, kept } = divide(order);
  const shared = new Map<string, unknown>();
  const reads = new Set(files.flatMap(({ program }) => program?.reads ?? []));
  for (const baked of kept.values()) for (const name of Object.keys(baked.digests ?? {})) share(shared, baked, name);
  let standing = standingKeys(state ?? {});
  const stands = (undo: ListedUndo, stored = storedUndo(undo)): boolean =>
    keysOf(stored).some((key) => standing.has(key));
  const undoing = new Map(state?.undos?.filter(({ isStarted }) => isStarted).map((undo) => [undo.callKey, undo]));
  const checkCall = (key: string): void => undoing.get(key) && refuseUndone(undoing.get(key)!);
  const setUp = new SetUp(
    programs.filter(({ name }) => !kept.has(name)),
    { shared, checkCall, stands, onSteps: (flow, steps) => shareSteps(shared, flow, steps) },
  );

  const undos = withStored(await setUp.run(runPlan));
  let baked: Baked | undefined;
  let refusal: Error | undefined;
  try {
    if (!setUp.hasFailed) {
      const made = setUp.flows.map((flow) => bakeOf(flow, shared, reads));
      const bakes = programs.map(({ name }) => kept.get(name) ?? made.find(({ flow }) => flow === name)!);
      const outcome = { bakes, made, undos: undos.map(({ stored }) => stored) };
      await order.store?.(outcome);
      baked = outcome;
    }
  } catch (error) {
    refusal = error as Error;
  }
  if (!baked && undos.length > 0) {
    standing = standingKeys((await order.latestState?.().catch(() => undefined)) ?? state ?? {});
    // A flow that has itself failed is undone whatever release has baked it before.
    const failed = setUp.flows.filter(({ run }) => run.failureScope.failure?.step).map(({ program }) => program);
    const others = files.flatMap(({ program }) => (program && !failed.includes(program) ? program : []));
    const mayStand = (undo: StoredUndo): unknown => state && others.some((each) => mayHaveMade(each, state, undo));
    const pieces = piecesOf(undos, ({ stored }) => stored);
    await setUp.undo(
      pieces.filter((piece) => !piece.some((undo) => stands(undo, undo.stored) || mayStand(undo.stored))),
    );
  }
  const endings = await setUp.end();
  if (baked) return baked;

  const failures = endings.flatMap(({ flow: { program, run }, stop, id }) => {
    const hasNews = stop?.kind !== 'cancelled' || run.failedUndos.length + run.unknownOutcomes.length > 0;
    const verb = stop?.kind === 'cancelled' ? 'was stopped' : 'failed';
    return stop && hasNews ? `the bake of ${program.name} ${verb}: ${stop.message} (run ${id})` : [];
  });
  if (refusal && failures.length === 0) throw refusal;
  const message = [...(refusal ? [refusal.message] : []), ...failures].join('\n') || 'the bake was cancelled';
  return refuse(refusal instanceof CallError ? refusal.code : 'run-failed', message);
}

/** The bake of a flow's file as it stands, unless what it has read of other flows has changed. */
export function currentBake(program: CompiledFlow, state: State, files: Files): Bake | undefined {
  const baked = bakeOfVersion(program, state);
  return baked && changedSources(baked, state, files).length === 0 ? baked : undefined;
}

/** The flows whose values a bake or an activation has copied, directly or not, and that may give others now. */
export function changedSources(reader: Pick<Bake, 'flow' | 'reads'>, state: State, files: Files): string[] {
  const changed = new Set<string>();
  const readers = new Set([reader]);
  for (const { flow: name, reads = {} } of readers) {
    for (const [variable, digest] of Object.entries(reads)) {
      const { flow, step } = sharedIn(variable)!;
      if (flow === name) continue;
      const program = files.find((file) => file.name === flow)?.program;
      const source = program && bakeOfVersion(program, state);
      if (source?.digests?.[step] === digest) readers.add(source);
      else changed.add(flow);
    }
  }
  return [...changed];
}

/** A trigger with the settings that its baked input supplies. */
export function bakedTrigger(
  { name, kind, description, settings, plan }: CompiledTrigger,
  { inputs }: Bake,
): ActiveTrigger {
  const input = Object.hasOwn(inputs, name) ? inputs[name] : undefined;
  const { shape } = TRIGGER_KINDS.get(kind)!.format;
  const supplied = Object.entries(input ?? {}).filter(([key, value]) => Object.hasOwn(shape, key) && value !== null);
  return { name, kind, description, settings: { ...settings, ...Object.fromEntries(supplied) }, input, plan };
}

function bakeOfVersion({ name, version }: CompiledFlow, { bakes }: State): Bake | undefined {
  return bakes.find((baked) => baked.flow === name && baked.version === version);
}

/** Gives the order's flows with all that they read, and the bakes of those that need no new one. */
function divide(order: BakeOrder): { programs: CompiledFlow[]; kept: Map<string, Bake> } {
  const { programs: named, files, state, keepsCurrent } = order;
  const byName = new Map([...files.map(({ program }) => program), ...named].map((each) => [each?.name, each!]));
  const sourcesOf = (name: string): string[] => byName.get(name)!.reads.map((each) => sharedIn(each)!.flow);
  const names = named.map(({ name }) => name);
  const programs = [...reach(names, sourcesOf)].map((name) => byName.get(name)!);
  const reads = programs.flatMap((program) => program.reads.map((each) => sharedIn(each)!));

  const current = programs.flatMap((program) => {
    const baked = state && (keepsCurrent || !named.includes(program)) && currentBake(program, state, files);
    const isWhole = baked && reads.every(({ flow, step }) => flow !== program.name || valuesWith(baked, step));
    return isWhole ? baked : [];
  });
  const hasCurrent = (name: string): boolean => current.some(({ flow }) => flow === name);
  const kept = current.filter(({ flow }) => [...reach([flow], sourcesOf)].every(hasCurrent));
  return { programs, kept: new Map(kept.map((baked) => [baked.flow, baked])) };
}

/** Where a bake holds a value that other flows may read. */
function valuesWith({ frozen, unread = {}, digests }: Bake, name: string): JsonObject | undefined {
  return digests && [frozen, unread].find((values) => Object.hasOwn(values, name));
}

function share(shared: Map<string, unknown>, baked: Bake, name: string): void {
  const values = valuesWith(baked, name);
  const variable = sharedVariable(baked.flow, name);
  if (values) shared.set(variable, values[name]).set(statusVariable(variable), values[statusVariable(name)]);
}

/** A reader gets a value as it is stored, whether or not its flow is baked by the same command. */
function shareSteps(shared: Map<string, unknown>, flow: FlowSetUp, steps: readonly { name: string }[]): void {
  const { program, variables, result } = flow;
  const add = (name: string, value: unknown, status: unknown): unknown =>
    shared
      .set(sharedVariable(program.name, name), value)
      .set(statusVariable(sharedVariable(program.name, name)), status);
  for (const { name } of steps.filter((step) => program.infra.has(step.name))) {
    const status = variables.get(statusVariable(name)) as JsonObject;
    const value = withoutSecrets(plainCopy(variables.get(name)), program.infra.get(name), null);
    // An error may quote a secret, so it is stored only for a flow that reads it.
    add(name, value, program.frozen.has(name) ? status : { skipped: status.skipped, failed: status.failed });
  }
  for (const [name, input] of Object.entries(plainCopy(result ?? {}) as JsonObject)) add(name, { input }, {});
}

/** `wanted` has what any flow of the project reads of another. */
function bakeOf(setUp: FlowSetUp, shared: ReadonlyMap<string, unknown>, wanted: ReadonlySet<string>): Bake {
  const { program, result, keys } = setUp;
  const { name: flow, version, reads } = program;
  const inputs = plainCopy(result) as Bake['inputs'];
  const pairOf = (variable: string): unknown[] => [shared.get(variable), shared.get(statusVariable(variable))];
  const entriesOf = (name: string, variable = sharedVariable(flow, name)): [string, unknown][] => [
    [name, shared.get(variable)],
    [statusVariable(name), shared.get(statusVariable(variable))],
  ];
  const digestIn = (variable: string): string => digestOf(pairOf(variable));
  const offered = [...program.infra.keys(), ...Object.keys(inputs)];
  const unread = offered.filter((name) => {
    const variable = sharedVariable(flow, name);
    if (program.frozen.has(name)) return false;
    return wanted.has(variable) || textOf(shared.get(variable)).length <= MAX_UNREAD_LENGTH;
  });
  const frozen = [...program.frozen].flatMap((name) => entriesOf(name, sharedIn(name) ? name : undefined));
  const baked: Bake = {
    flow,
    version,
    at: new Date().toISOString(),
    inputs,
    frozen: Object.fromEntries(frozen),
    unread: Object.fromEntries(unread.flatMap((name) => entriesOf(name))),
    digests: Object.fromEntries(offered.map((name) => [name, digestIn(sharedVariable(flow, name))])),
    reads: Object.fromEntries(reads.map((variable) => [variable, digestIn(variable)])),
    calls: keys,
  };
  for (const trigger of program.triggers) {
    try {
      settingsOf(bakedTrigger(trigger, baked));
    } catch (error) {
      refuse('flow-refused', `the baked input of ${trigger.name} in ${flow} will not do: ${(error as Error).message}`);
    }
  }
  return baked;
}
