/*
 * Undoes the set-up of flows that have been deactivated, by the undos that their bakes have stored.
 *
 * Each undo is a recorded run whose id the state gives, and leaves the state after that run has completed. So a teardown
 * that is repeated, on any host and after any crash, finds the run and does not start another. It stops at a failure,
 * since what is older may be needed to undo what is left.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { refuse } from '../../common/failure.ts';
import type { TornDown, UndoListing } from '../../resources/flows.ts';
import { idPart } from '../../temporal/names.ts';
import { listRuns, queryOf, READS_AT_ONCE } from '../../temporal/open-runs.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import type { FlowFile } from '../compiler/project.ts';
import { formatOf, reach, type Step, stepsIn, TEARDOWN, undoOf } from '../plan.ts';
import { endOf } from '../runs/handle.ts';
import { Launcher } from '../runs/launcher.ts';
import { WORKFLOWS } from '../runs/recorded/protocol.ts';
import { runArgumentOf } from '../runs/recorded/recorded-run.ts';
import { runIdPrefix, type Runs } from '../runs/runs.ts';
import { sharedIn } from '../shared-variables.ts';
import type { State, StateStore, StoredUndo } from './state.ts';
import { mayHaveMade, piecesOf } from './undos.ts';

/** In this time the other hosts stop listening, and Temporal lists the runs that they have started. */
const SETTLE_MS = 1000;
/** Runs that answer a caller end soon. Any other may be parked for days. */
const OPEN_RUNS_MS = 3000;
const POLL_MS = 250;
/** Temporal takes about a second for a change of the state, so there is not one for each undo. */
const SAVE_MS = 10_000;
const MAX_NAMED = 10;

/** A piece of set-up, as the last of the undos that flows have for it. */
interface Piece extends StoredUndo {
  readonly undos: readonly StoredUndo[];
  /** The flows that have an undo for it, and those that have made it without one. */
  readonly users: readonly string[];
}

interface Division {
  /** Newest first. */
  readonly due: readonly Piece[];
  /** The set-up that other flows use, with those as its `flows`. */
  readonly kept: readonly Piece[];
  /** The flows that lose their bake: those that are named, and inactive ones that have some of the same set-up. */
  readonly unbaked: readonly string[];
}

export class Teardown {
  readonly #flows: readonly string[];
  readonly #store: StateStore;
  readonly #runs: Runs;

  constructor(flows: readonly string[], store: StateStore, runs: Runs) {
    this.#flows = flows;
    this.#store = store;
    this.#runs = runs;
  }

  /** Refuses what can be told before the triggers stop. */
  check(state: State, files: readonly FlowFile[]): void {
    const activations = state.activations.filter(({ flow }) => !this.#flows.includes(flow));
    const { due } = this.#divide({ ...state, activations });
    for (const { label, flows, target } of due) {
      const served =
        target.queue === undefined && !target.isWorkflow && this.#runs.parts.dispatcher.find(target.activity);
      if (served && 'code' in served)
        refuse('flow-refused', `the step ${label} of ${flows[0]} cannot be undone: ${served.message}`);
    }
    const isUnknown = (program: CompiledFlow): boolean =>
      this.#flows.includes(program.name)
        ? state.bakes.some(({ flow, calls }) => flow === program.name && !calls) &&
          stepsIn(program.bake.steps).some(({ action }) => undoOf(action))
        : activations.some(({ flow }) => flow === program.name) &&
          due.some((undo) => mayHaveMade(program, state, undo));
    const unknown = files.flatMap(({ name, program }) => (program && isUnknown(program) ? name : [])).join(' ');
    if (unknown)
      refuse(
        'stale-bake',
        `an older Riser has baked ${unknown}, and did not store what it made. First run: riser bake ${unknown}`,
      );
  }

  /** The flows must have been deactivated. `wereActive` if that was just now. */
  async perform(wereActive: boolean): Promise<TornDown> {
    const state = await this.#store.current();
    const { due, kept, unbaked } = this.#divide(state);
    if (due.length > 0) {
      if (wereActive) await sleep(SETTLE_MS);
      const readers = state.bakes.filter(({ flow }) => unbaked.some((each) => sourcesOf(flow, state).has(each)));
      await this.#awaitRuns([...new Set([...unbaked, ...readers.map(({ flow }) => flow)])], due);
    }
    const started = await this.#start();
    let savedAt = Date.now();
    for (const [index, undo] of started.entries()) {
      const failure = await this.#undo(undo);
      if (failure !== undefined) {
        const left = started.slice(index);
        await this.#save(started.slice(0, index), left);
        refuse('run-failed', `the teardown of ${undo.flows[0]} failed: ${failure}. ${leftText(left)}`);
      }
      if (index < started.length - 1 && Date.now() < savedAt + SAVE_MS) continue;
      await this.#save(started.slice(0, index + 1));
      savedAt = Date.now();
    }
    return { undone: started.map(listingOf), kept: kept.map(listingOf) };
  }

  #divide(state: State): Division {
    const flows = this.#flows;
    const inUse = new Set<string>();
    for (const { flow: reader } of state.activations) {
      for (const source of sourcesOf(reader, state)) {
        inUse.add(source);
        if (!flows.includes(source)) continue;
        if (source === reader) refuse('conflict', `${source} has been activated again, so its teardown has stopped`);
        refuse(
          'conflict',
          `the active flow ${reader} reads the set-up of ${source}. Deactivate it first, or name both`,
        );
      }
    }
    const pieces = piecesIn(state);
    const isNamed = (flow: string): boolean => flows.includes(flow);
    const own = pieces.filter(({ users }) => users.some(isNamed));
    const isKept = ({ users }: Piece): boolean => users.some((flow) => inUse.has(flow));
    const named = new Set(own.filter((piece) => !isKept(piece) && piece.flows.some(isNamed)));
    // What an interrupted teardown has left may rest on these.
    const due = named.size > 0 ? pieces.filter((piece) => named.has(piece) || piece.isStarted).reverse() : [];
    const kept = own.filter(isKept).map((piece) => ({ ...piece, flows: piece.users.filter((flow) => !isNamed(flow)) }));
    return { due, kept, unbaked: [...new Set([...flows, ...due.flatMap(({ users }) => users)])] };
  }

  /** Removes the bakes, and marks the undos that are due, so that no command bakes on their set-up. Gives those. */
  async #start(): Promise<readonly Piece[]> {
    let started: readonly Piece[] = [];
    await this.#store.update((state) => {
      const { due, kept, unbaked } = this.#divide(state);
      started = due;
      const marked = due.flatMap(({ undos }) => undos.map((undo): StoredUndo => ({ ...undo, isStarted: true })));
      const changed = new Map([...kept.flatMap(handedOver), ...marked].map((undo) => [undo.id, undo]));
      const bakes = state.bakes.filter(({ flow }) => !unbaked.includes(flow));
      if (changed.size === 0 && bakes.length === state.bakes.length) return state;
      const undos = state.undos?.map((undo) => changed.get(undo.id) ?? undo).filter(({ flows }) => flows.length > 0);
      return { ...state, bakes, undos };
    });
    return started;
  }

  /** Removes `done`. If the first of `left` has failed, it gets a new run the next time, and they all stand again. */
  async #save(done: readonly Piece[], left: readonly Piece[] = []): Promise<void> {
    const idsOf = ({ undos }: Piece): string[] => undos.map(({ id }) => id);
    const [gone, standing] = [done, left].map((pieces) => new Set(pieces.flatMap(idsOf)));
    const { id: failed, failures = 0 } = left[0] ?? {};
    await this.#store.update((state) => {
      const undos = state.undos?.filter(({ id }) => !gone!.has(id)) ?? [];
      // Another host may have stored the same failure, and started again.
      if (!undos.some((undo) => undo.id === failed && (undo.failures ?? 0) === failures)) return { ...state, undos };
      const stopped = (undo: StoredUndo): StoredUndo => ({
        ...undo,
        isStarted: undefined,
        failures: undo.id === failed ? failures + 1 : undo.failures,
      });
      return { ...state, undos: undos.map((undo) => (standing!.has(undo.id) ? stopped(undo) : undo)) };
    });
  }

  /** Gives why it failed, if it did. */
  async #undo({ id, failures = 0, flows, label, target, attempts, input }: StoredUndo): Promise<string | undefined> {
    const action = {
      kind: 'activity',
      target,
      attempts,
      input: { tree: { path: [TEARDOWN] }, reads: [TEARDOWN] },
    } as const;
    const steps: Step[] = [{ name: label, after: [], action }];
    const plan = { format: formatOf({ steps }), flow: flows[0]!, version: '', trigger: TEARDOWN, steps };
    const run = new Launcher(this.#runs, { plan, frozen: {}, isRecorded: true }).start(input, {
      key: `${id}-${failures}`,
    });
    const ending = await endOf(run);
    if (!ending.stop) return undefined;
    const { secrets } = this.#runs.parts;
    const message = await secrets.hideByHistory(
      { id: run.id, runId: '', workflow: WORKFLOWS.run },
      ending.stop.message,
    );
    return `${message} (run ${run.id})`;
  }

  async #awaitRuns(flows: readonly string[], due: readonly StoredUndo[]): Promise<void> {
    for (const endsAt = Date.now() + OPEN_RUNS_MS; ; await sleep(POLL_MS)) {
      const open = await this.#openRuns(flows);
      if (open.length === 0) return;
      if (Date.now() < endsAt) continue;
      const message = `the triggers have stopped, and nothing is undone while runs are open: ${listed(open)}`;
      refuse('conflict', `${message}. Let them end, or cancel them with riser runs cancel. ${leftText(due)}`);
    }
  }

  /** Their ids. The run of a hook has its flow only in its argument. */
  async #openRuns(flows: readonly string[]): Promise<string[]> {
    const { settings, temporal } = this.#runs.parts;
    const server = temporal.server();
    const list = (prefix: string, enough?: number): ReturnType<typeof listRuns> =>
      listRuns(server, queryOf(settings.service, { workflow: WORKFLOWS.run, status: 'running', prefix }), enough);
    const open = this.#runs.inMemoryOf(flows);
    for (const prefix of flows.map((flow) => runIdPrefix(settings.service, flow))) {
      const ids = (await list(prefix, 1)).map(({ id }) => id);
      open.push(...ids.filter((id) => id.startsWith(prefix) && !id.startsWith(`${prefix}${TEARDOWN}/`)));
    }
    await pLimit(READS_AT_ONCE).map(await list(`hook/${idPart(settings.service)}/`), async (run) => {
      const argument = await runArgumentOf(server, run);
      if (argument && flows.includes(argument.flow)) open.push(run.id);
    });
    return open;
  }
}

/** Oldest first. The first of a piece's `flows` is the one whose undo is called. */
function piecesIn({ bakes, activations, undos: all = [] }: State): Piece[] {
  const holders = [...bakes, ...activations].map(({ flow, calls }) => ({ flow, keys: new Set(calls) }));
  return piecesOf(all, (undo) => undo).map((undos) => {
    const flows = [...new Set(undos.toReversed().flatMap((undo) => undo.flows))];
    const makers = holders.filter(({ keys }) => undos.some(({ outputKey }) => outputKey && keys.has(outputKey)));
    return { ...undos.at(-1)!, flows, undos, users: [...new Set([...flows, ...makers.map(({ flow }) => flow)])] };
  });
}

/** The undos of the flows that leave a kept piece, as those of the flows that stay and have none of their own. */
function handedOver({ undos, flows: staying }: Piece): StoredUndo[] {
  const leaving = undos.filter(({ flows }) => flows.some((flow) => !staying.includes(flow)));
  const flows = staying.filter((flow) => undos.every((undo) => leaving.includes(undo) || !undo.flows.includes(flow)));
  return leaving.map((undo) => ({ ...undo, ownKey: undefined, flows }));
}

/** The flow, and those that its bake or its activation has read, directly or not. */
function sourcesOf(reader: string, { bakes, activations }: State): Set<string> {
  return reach([reader], (name) =>
    [...bakes, ...activations]
      .filter(({ flow }) => flow === name)
      .flatMap(({ reads = {} }) => Object.keys(reads).map((variable) => sharedIn(variable)!.flow)),
  );
}

function listingOf({ flows, label, target }: StoredUndo): UndoListing {
  return { flows, step: label, activity: target.activity };
}

function leftText(left: readonly StoredUndo[]): string {
  const names = left.map(({ flows, label, target }) => `${flows[0]}/${label} (${target.activity})`);
  return `Left to undo: ${listed(names)}. Repeat the command to go on`;
}

function listed(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}
