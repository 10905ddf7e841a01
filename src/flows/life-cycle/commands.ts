import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import type { FlowCommand } from '../../resources/flows.ts';
import type { CallError } from '../../envelope/call-error.ts';
import { formatProblem } from '../../plugins/problem.ts';
import { refuse } from '../../workflows/temporal-requests.ts';
import { clashesAmong } from '../compiler/clashes.ts';
import { suggest } from '../compiler/problems.ts';
import type { Program } from '../compiler/program.ts';
import type { FlowFile } from '../compiler/project.ts';
import type { Runs } from '../runs.ts';
import { newToken } from '../triggers/form/parked.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { bake, bakedTrigger } from './bake.ts';
import { Fixtures } from './fixtures.ts';
import { type Listeners, settingsOf } from './listeners.ts';
import { type Activation, type Bake, replacing, type State } from './state.ts';
import type { StateStore } from './store.ts';

/** The flow's program. Refuses with the reason when it has none. */
export function programOf(name: string, files: readonly FlowFile[]): Program {
  const file = files.find((each) => each.name === name);
  if (file?.program) return file.program;
  if (file) return refuseFlows([file]);
  const names = files.map((each) => each.name);
  return refuse('unknown-flow', `there is no flow named ${JSON.stringify(name)}. ${suggest(name, names, 'flows')}`);
}

/** The programs of several flows. Refuses with the problems of all that have none. */
export function programsOf(names: readonly string[], files: readonly FlowFile[]): Program[] {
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

/** The operators' commands. Each ends in one change of the state, so it holds for all its flows or for none. */
export class LifeCycle {
  readonly #store: StateStore;
  readonly #runs: Runs;
  readonly #listeners: Listeners;
  readonly #inTurn = pLimit(1);

  constructor(store: StateStore, runs: Runs, listeners: Listeners) {
    this.#store = store;
    this.#runs = runs;
    this.#listeners = listeners;
  }

  /** With no names, a command applies to every flow. Gives the names that it applied to. */
  perform(command: FlowCommand, named: readonly string[], files: readonly FlowFile[]): Promise<string[]> {
    return this.#inTurn(async () => {
      const state = await this.#store.current();
      const active = state.activations.map(({ flow }) => flow);
      const present = files.map(({ name }) => name);
      const known = command === 'bake' || command === 'activate' ? present : [...present, ...active];
      for (const name of named) if (!known.includes(name)) programOf(name, files);
      const names = [...new Set(named.length > 0 ? named : known)];

      if (command === 'deactivate') await this.#change(names, [], () => []);
      else if (command === 'resync')
        await this.#resync(
          names.filter((name) => active.includes(name)),
          files,
          state,
        );
      else await this.#bake(programsOf(names, files), command === 'activate');
      return names;
    });
  }

  async #bake(programs: readonly Program[], andListen: boolean): Promise<void> {
    const bakes = await all(programs.map((program) => bake(program, this.#runs)));
    const activations = programs.map((program, index) => activationOf(program, bakes[index]!, () => true));
    await this.#change(
      andListen ? programs.map(({ name }) => name) : [],
      bakes,
      () => (andListen ? activations : []),
      true,
    );
  }

  /** A trigger that the edit has removed stops, as does every one of a flow whose file is gone. */
  async #resync(names: readonly string[], files: readonly FlowFile[], state: State): Promise<void> {
    const present = names.filter((name) => files.some((file) => file.name === name));
    const programs = programsOf(present, files);
    const bakes = await all(programs.map(async (program) => currentBake(program, state) ?? bake(program, this.#runs)));
    await this.#change(names, bakes, ({ activations }) =>
      programs.flatMap((program, index) => {
        const listening = activations.find(({ flow }) => flow === program.name)?.triggers.map(({ name }) => name);
        const moved = activationOf(program, bakes[index]!, (name) => listening?.includes(name) ?? false);
        return moved.triggers.length > 0 ? [moved] : [];
      }),
    );
  }

  /** Stores bakes, and replaces the activations of `flows` by those that `activate` makes from the latest state. */
  async #change(
    flows: readonly string[],
    bakes: readonly Bake[],
    activate: (state: State) => Activation[],
    isActivation = false,
  ): Promise<void> {
    const fixtures = new Fixtures(this.#listeners);
    let before: readonly Activation[] = [];
    let activations: readonly Activation[] = [];
    const change = async (state: State): Promise<State> => {
      before = state.activations;
      const added = activate(state).map((activation) => withTokens(activation, before));
      activations = replacing(before, flows, added);
      if (added.length > 0) checkClashes(activations);
      for (const activation of added) await this.#checkListeners(activation);
      await fixtures.establish(added, isActivation);
      const baked = bakes.map(({ flow }) => flow);
      return { ...state, activations, bakes: replacing(state.bakes, baked, bakes) };
    };
    await this.#store.update(change).catch(async (error: CallError) => {
      if (error.code !== 'outcome-unknown') await fixtures.undo();
      throw error;
    });
    await fixtures.withdraw(before, activations);
  }

  async #checkListeners(activation: Activation): Promise<void> {
    for (const trigger of activation.triggers) {
      await this.#listeners
        .prepare(activation, trigger)
        .catch(({ message }: Error) =>
          refuse('flow-refused', `the trigger ${trigger.name} of ${activation.flow} cannot listen: ${message}`),
        );
    }
  }
}

export function currentBake({ name, version }: Program, { bakes }: State): Bake | undefined {
  return bakes.find((baked) => baked.flow === name && baked.version === version);
}

function activationOf(
  { name: flow, version, triggers }: Program,
  baked: Bake,
  isOn: (trigger: string) => boolean,
): Activation {
  const active = triggers.filter(({ name }) => isOn(name)).map((trigger) => bakedTrigger(trigger, baked));
  return { id: randomUUID(), flow, version, at: new Date().toISOString(), frozen: baked.frozen, triggers: active };
}

/** A link that has been handed out stays good for as long as its trigger is on. */
function withTokens(activation: Activation, before: readonly Activation[]): Activation {
  const earlier = before.find(({ flow }) => flow === activation.flow)?.triggers;
  const triggers = activation.triggers.map((trigger) => {
    if (!TRIGGER_KINDS.get(trigger.kind)?.secretPath) return trigger;
    return { ...trigger, token: earlier?.find(({ name }) => name === trigger.name)?.token ?? newToken() };
  });
  return { ...activation, triggers };
}

/** The files agree with each other, but what listens may be an older version, and an address may have been baked. */
function checkClashes(activations: readonly Activation[]): void {
  const claimants = activations.flatMap(({ flow, triggers }) =>
    triggers.map((trigger) => {
      const { kind, settings } = settingsOf(trigger);
      return { flow, name: trigger.name, claim: kind.claim(settings) };
    }),
  );
  const clash = clashesAmong(claimants).at(-1);
  if (!clash) return;
  const { claimant, fault } = clash;
  const remedy = 'Resync or deactivate the other flow first, or change one of them.';
  refuse('flow-refused', `${fault.code}: in the flow ${claimant.flow}, ${fault.message}. ${remedy}`);
}

/** Waits for every bake, so that none is still provisioning when a failure is reported. */
async function all(bakes: Promise<Bake>[]): Promise<Bake[]> {
  await Promise.allSettled(bakes);
  return Promise.all(bakes);
}
