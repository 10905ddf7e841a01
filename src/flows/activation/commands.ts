import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { CallError, refuse } from '../../common/failure.ts';
import { remember } from '../../common/memo.ts';
import { formatProblem } from '../../common/problem.ts';
import type { TraceContext } from '../../envelope/trace.ts';
import { keyReused } from '../../host/durable/calls.ts';
import type { FiredReply, FiredRun, FlowCommand, TornDown, TriggerReference } from '../../resources/flows.ts';
import type { TriggerName } from '../../temporal/names.ts';
import type { CompiledFlow, CompiledTrigger } from '../compiler/compile.ts';
import { clashesAmong, type FlowFile } from '../compiler/project.ts';
import { suggest } from '../problems.ts';
import { InputDecoder } from '../public/decoder.ts';
import { endOf } from '../runs/handle.ts';
import { isSameEvent, type Launch, Launcher } from '../runs/launcher.ts';
import type { Runs } from '../runs/runs.ts';
import { newToken } from '../triggers/form/form.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { bake, type Baked, bakedTrigger, currentBake } from './bake.ts';
import { withLinks } from './links.ts';
import { type Listeners, settingsOf } from './listeners.ts';
import type { Reconciler } from './reconciler.ts';
import { type Activation, activeTrigger, type Bake, type State, type StateStore, triggersOf } from './state.ts';
import { Teardown } from './teardown.ts';
import { checkNotUndone, withUndos } from './undos.ts';

const FIRINGS_KEPT = 100;

/** The flow's program. Refuses with the reason when it has none. */
export function programOf(name: string, files: readonly FlowFile[]): CompiledFlow {
  const file = files.find((each) => each.name === name);
  if (file?.program) return file.program;
  if (file) return refuseFlows([file]);
  const names = files.map((each) => each.name);
  return refuse('unknown-flow', `there is no flow named ${JSON.stringify(name)}. ${suggest(name, names, 'flows')}`);
}

/** The programs of several flows. Refuses with the problems of all that have none. */
export function programsOf(names: readonly string[], files: readonly FlowFile[]): CompiledFlow[] {
  const broken = files.filter(({ name, program }) => !program && names.includes(name));
  return broken.length > 0 ? refuseFlows(broken) : names.map((name) => programOf(name, files));
}

function refuseFlows(broken: readonly FlowFile[]): never {
  const lines = broken.flatMap(({ name, problems }) => [
    `the flow ${name} has problems:`,
    ...problems.map(formatProblem),
  ]);
  return refuse('flow-refused', lines.join('\n'));
}

export interface Order {
  readonly command: FlowCommand;
  /** None stands for every flow. */
  readonly flows: readonly string[];
  /** Lets a `resync` without names stop the flows that this host has no file for. */
  readonly prune?: boolean;
  /** Has `activate` give the flows' form triggers new links. */
  readonly rotateLinks?: boolean;
  /** Has `deactivate` undo the flows' set-up too. */
  readonly teardown?: boolean;
}

export interface Performed {
  /** Those that the command applied to. */
  readonly flows: string[];
  readonly stopped: TriggerReference[];
  readonly teardown?: TornDown;
}

interface Change {
  readonly order: Order;
  /** Those whose activations are replaced. */
  readonly flows: readonly string[];
  readonly programs: readonly CompiledFlow[];
}

interface Changed {
  readonly state: State;
  readonly before: readonly Activation[];
  readonly stopped: readonly TriggerName[];
}

export interface Firing {
  readonly trigger: string;
  /** JSON. */
  readonly event: Uint8Array;
  /** A repeat with the same key gets the first run's outcome. With another event it is refused. */
  readonly key?: string;
  /** Ends the waiting. The run goes on. */
  readonly signal: AbortSignal;
  readonly trace?: TraceContext;
}

/**
 * The operators' commands. An `Order` is checked for all that could refuse it, and is then one change of the state, so it
 * holds for all its flows or for none. Only then does Temporal's side of the triggers follow, which any host can finish.
 */
export class FlowCommands {
  readonly #store: StateStore;
  readonly #runs: Runs;
  readonly #listeners: Listeners;
  readonly #reconciler: Reconciler;
  readonly #inTurn = pLimit(1);
  /** Temporal knows nothing of an unrecorded run, so a repeat of one that was fired by hand is answered from memory. */
  readonly #firings = new Map<string, { event: unknown; fired: Promise<FiredRun> }>();

  constructor(store: StateStore, runs: Runs, listeners: Listeners, reconciler: Reconciler) {
    this.#store = store;
    this.#runs = runs;
    this.#listeners = listeners;
    this.#reconciler = reconciler;
  }

  perform(order: Order, files: readonly FlowFile[]): Promise<Performed> {
    return this.#inTurn(async () => {
      const { command, flows: named, prune } = order;
      const state = await this.#store.current();
      const active = state.activations.map(({ flow }) => flow);
      const present = files.map(({ name }) => name);
      const setUp = order.teardown
        ? [...state.bakes.map(({ flow }) => flow), ...(state.undos ?? []).flatMap((undo) => undo.flows)]
        : [];
      const known = command === 'bake' || command === 'activate' ? present : [...present, ...active, ...setUp];
      for (const name of named) if (!known.includes(name)) programOf(name, files);
      const flows = [...new Set(named.length > 0 ? named : known)];

      // A flow that this host lacks may be newer than the host, as in a roll-out.
      const mayResync = (name: string): boolean =>
        active.includes(name) && (present.includes(name) || prune || named.length > 0);
      const isResync = command === 'resync';
      const targets = isResync ? flows.filter(mayResync) : flows;
      const withFiles = targets.filter((name) => present.includes(name));
      const programs = command === 'deactivate' ? [] : programsOf(withFiles, files);
      if (order.rotateLinks) checkLinks(programs);
      const teardown = order.teardown ? new Teardown(flows, this.#store, this.#runs) : undefined;
      teardown?.check(state, files);

      const replaced = command === 'bake' ? [] : targets;
      const isOff = teardown && !flows.some((name) => active.includes(name));
      const { before, stopped } = isOff
        ? { before: [], stopped: [] }
        : await this.#bakeAndChange({ order, flows: replaced, programs }, state, files);
      if (command !== 'bake') await this.#reconcile(order, before);
      const tornDown = await teardown?.perform(stopped.length > 0);
      return { flows, stopped: stopped.map(({ flow, name }) => ({ flow, trigger: name })), teardown: tornDown };
    });
  }

  /** One trigger of the flow as its file stands, with the schema of its event. */
  async launchOf(
    program: CompiledFlow,
    triggerName: string,
    files: readonly FlowFile[],
    needsBake = true,
  ): Promise<Launch & Pick<CompiledTrigger, 'event'>> {
    const state = await this.#store.current();
    const { name: flow, triggers } = program;
    const trigger = triggers.find(({ name }) => name === triggerName);
    if (!trigger) {
      const names = triggers.map(({ name }) => name);
      const hint = suggest(triggerName, names, 'triggers');
      return refuse('not-found', `the flow ${flow} has no trigger named ${JSON.stringify(triggerName)}. ${hint}`);
    }
    const { plan, event, isRecorded } = trigger;
    const baked = currentBake(program, state, files);
    if (baked) return { plan, event, isRecorded, input: bakedTrigger(trigger, baked).input, frozen: baked.frozen };
    if (!needsBake) return { plan, event, isRecorded, frozen: {} };
    const why = state.bakes.some((each) => each.flow === flow)
      ? 'has changed since its bake, or set-up that it reads has, so the bake is stale'
      : 'has not been baked';
    return refuse('stale-bake', `the flow ${flow} ${why}. Run: riser bake ${flow}`);
  }

  /** Runs one trigger of the flow as its file stands, whether or not anything listens. */
  async fire(program: CompiledFlow, firing: Firing, files: readonly FlowFile[]): Promise<FiredRun> {
    const { name: flow } = program;
    const launch = await this.launchOf(program, firing.trigger, files);
    // An event that is typed by hand has no newer sender to allow for, so a field that would be dropped is a mistake.
    const decoder = new InputDecoder({ part: 'event', schema: launch.event, isStrict: true });
    const event = await decoder.read({ as: 'json', bytes: firing.event });
    const launcher = new Launcher(this.#runs, launch);
    if (firing.key === undefined || launch.isRecorded) return runToEnd(launcher, event, firing);
    // Its replies are gathered for a repeat, even after the caller has left.
    const run = (): Promise<FiredRun> => runToEnd(launcher, event, { ...firing, signal: undefined });
    const first = remember(this.#firings, launcher.idPrefix + firing.key, () => ({ event, fired: run() }));
    if (this.#firings.size > FIRINGS_KEPT) this.#firings.delete(this.#firings.keys().next().value!);
    if (await isSameEvent(first.event, event)) return first.fired;
    throw new CallError(keyReused(`a run of ${flow}`));
  }

  /** A change that is refused has its set-up undone. One that may have been stored keeps it. */
  async #bakeAndChange(change: Change, state: State, files: readonly FlowFile[]): Promise<Changed> {
    let changed: Changed | undefined;
    let doubt: Error | undefined;
    const store = (baked: Baked): Promise<void> =>
      this.#store
        .update(async (latest) => {
          changed = undefined;
          checkNotUndone(state, latest, baked);
          return (changed = await this.#changed(change, baked, latest)).state;
        })
        .catch((error: CallError) => {
          if (!changed || error.code === 'too-large') throw error;
          doubt = error;
        });
    const { programs, order } = change;
    const latestState = (): Promise<State> => this.#store.current();
    const keepsCurrent = order.command === 'resync';
    await bake({ programs, files, state, latestState, keepsCurrent, store }, (...run) => this.#runs.bake(...run));
    if (doubt) throw doubt;
    return changed!;
  }

  /** A trigger that an edit has removed stops, as does every one of a flow that has no program. */
  async #changed({ order, flows, programs }: Change, { bakes, made, undos }: Baked, state: State): Promise<Changed> {
    const before = state.activations;
    // A flow without triggers is active so that its set-up counts as in use.
    const isOn = ({ triggers }: Activation, index: number): boolean =>
      triggers.length > 0 || (order.command !== 'bake' && programs[index]!.triggers.length === 0);
    const added = programs
      .map((program, index) => activationOf(program, bakes[index]!, order.command, state))
      .filter(isOn);
    const activations = [...before.filter(({ flow }) => !flows.includes(flow)), ...added];
    const otherBakes = state.bakes.filter(({ flow }) => !made.some((baked) => baked.flow === flow));
    const stored = { activations, bakes: [...otherBakes, ...made], undos: withUndos(state.undos ?? [], made, undos) };
    const next = withLinks(state, { ...state, ...stored }, order.rotateLinks ? flows : []);
    if (added.length > 0) checkClashes(activations);
    for (const trigger of triggersOf(added)) {
      await this.#listeners
        .prepare(trigger)
        .catch(({ message }: Error) =>
          refuse('flow-refused', `the trigger ${trigger.name} of ${trigger.flow} cannot listen: ${message}`),
        );
    }
    const stopped = triggersOf(before).filter((trigger) => !activeTrigger(next, trigger));
    const renews = order.command === 'activate' && order.flows.length > 0;
    return { before, stopped, state: await this.#reconciler.schedules.prepare(state, next, flows, renews) };
  }

  async #reconcile({ flows }: Order, before: readonly Activation[]): Promise<void> {
    await this.#reconciler.finish(flows, before).catch(({ message }: Error) => {
      const pending = `the change is stored, but schedules and polls have yet to follow: ${message}`;
      refuse('outcome-unknown', `${pending}. Hosts keep trying, and "riser ls" shows how the flows stand`);
    });
  }
}

async function runToEnd(launcher: Launcher, event: unknown, firing: Partial<Firing>): Promise<FiredRun> {
  const replies: FiredReply[] = [];
  const run = launcher.start(event, {
    key: firing.key,
    trace: firing.trace,
    caller: {
      reply: ({ head, body, stream }) => void replies.push({ ...head, status: head.status ?? 200, body, stream }),
    },
  });
  firing.signal?.addEventListener('abort', () => run.leave(false));
  if (launcher.isRecorded && !(await run.started) && !(await launcher.wasStartedBy(run.id, event)))
    throw new CallError(keyReused(`the run ${run.id}`));
  const ending = await endOf(run);
  const fired = { id: run.id, recorded: launcher.isRecorded, replies };
  if (!ending.stop) return { ...fired, status: 'completed', result: ending.result };
  const { kind, step, message } = ending.stop;
  return { ...fired, status: kind === 'cancelled' ? 'cancelled' : 'failed', failure: { step, message } };
}

/** `activate` switches every trigger on, `resync` keeps those that are on, and `bake` switches none on. */
function activationOf(program: CompiledFlow, baked: Bake, command: FlowCommand, state: State): Activation {
  const { name: flow, version } = program;
  const triggers = program.triggers.flatMap((compiled) => {
    const earlier = activeTrigger(state, { flow, name: compiled.name });
    const isOn = command === 'activate' || (command === 'resync' && earlier !== undefined);
    if (!isOn) return [];
    const trigger = bakedTrigger(compiled, baked);
    return TRIGGER_KINDS.get(trigger.kind)?.secretPath ? { ...trigger, token: newToken() } : trigger;
  });
  const { frozen, reads, calls } = baked;
  return { id: randomUUID(), flow, version, at: new Date().toISOString(), frozen, reads, calls, triggers };
}

function checkLinks(programs: readonly CompiledFlow[]): void {
  if (programs.some(({ triggers }) => triggers.some(({ kind }) => TRIGGER_KINDS.get(kind)?.secretPath !== undefined)))
    return;
  const names = programs.map(({ name }) => name).join(', ') || 'the project';
  refuse('bad-request', `there is no form trigger in ${names}, and so no link to rotate`);
}

/** The files agree with each other, but what listens may be an older version, and an address may have been baked. */
function checkClashes(activations: readonly Activation[]): void {
  const claimants = triggersOf(activations).map((trigger) => {
    const { kind, settings } = settingsOf(trigger);
    return { ...trigger, claim: kind.claim?.(settings) };
  });
  const clash = clashesAmong(claimants).at(-1);
  if (!clash) return;
  const { claimant, fault } = clash;
  const remedy = 'Resync or deactivate the other flow first, or change one of them.';
  refuse('flow-refused', `${fault.code}: in the flow ${claimant.flow}, ${fault.message}. ${remedy}`);
}
