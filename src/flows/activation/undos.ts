// The undos that the state keeps for a teardown, and how a command's bakes change them.
import { randomUUID } from 'node:crypto';
import { refuse } from '../../common/failure.ts';
import { remember } from '../../common/memo.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import { withoutSecrets } from '../compiler/shapes.ts';
import { plainCopy } from '../json.ts';
import { type Step, stepsIn } from '../plan.ts';
import { type FlowSetUp, keyOf, type ListedUndo } from './set-up.ts';
import type { Bake, State, StoredUndo } from './state.ts';

/** Each undo with the form in which it is stored. */
export function withStored(listed: readonly ListedUndo[]): (ListedUndo & { stored: StoredUndo })[] {
  const counts = new Map<FlowSetUp, Map<string, number>>();
  const countsOf = (flow: FlowSetUp): Map<string, number> => remember(counts, flow, () => new Map<string, number>());
  return listed.map((undo) => ({ ...undo, stored: storedUndo(undo, countsOf(undo.flow)) }));
}

export function storedUndo({ flow, call, keys }: ListedUndo, counts = new Map<string, number>()): StoredUndo {
  const { target, attempts, label } = call;
  const { name, undoInputs } = flow.program;
  const input = withoutSecrets(plainCopy(call.input), undoInputs.get(target)?.().shape, undefined) ?? null;
  const undoKey = keyOf(['undo', target.queue, target.activity, input], counts);
  return { id: randomUUID(), ...keys, undoKey, flows: [name], label, target, attempts, input };
}

/** The keys by which the set-up of an undo is known. */
export function keysOf({ ownKey, outputKey, undoKey }: StoredUndo): string[] {
  return [ownKey, outputKey, undoKey].filter((key) => key !== undefined);
}

/** Groups the undos that flows have for the same piece of set-up. A piece has the place of its oldest. */
export function piecesOf<Undo>(undos: readonly Undo[], storedOf: (undo: Undo) => StoredUndo): Undo[][] {
  const byKey = new Map<string, Undo[]>();
  const pieces = new Set<Undo[]>();
  for (const undo of undos) {
    const keys = keysOf(storedOf(undo));
    const piece = keys.map((key) => byKey.get(key)).find(Boolean) ?? [];
    piece.push(undo);
    pieces.add(piece);
    for (const key of keys) byKey.set(key, piece);
  }
  return [...pieces];
}

/** The keys of all the set-up that earlier commands have left standing. */
export function standingKeys({ bakes, activations, undos = [] }: Partial<State>): Set<string> {
  const calls = [...(bakes ?? []), ...(activations ?? [])].flatMap((each) => each.calls ?? []);
  return new Set([...calls, ...undos.flatMap(keysOf)]);
}

/** The bake of a release before teardowns does not say what it has made, so any call of the same activity may be its own. */
export function mayHaveMade(program: CompiledFlow, { bakes }: State, { activity, flows }: StoredUndo): boolean {
  if (!bakes.some(({ flow, calls }) => flow === program.name && !calls)) return false;
  const calls = ({ action }: Step): boolean => action.kind === 'activity' && action.target.activity === activity;
  return flows.includes(program.name) || stepsIn(program.bake.steps).some(calls);
}

/**
 * A call that a flow makes again keeps its place, since later set-up may rest on it, and takes the undo that it has now. What
 * a flow no longer makes is still there, so its undo stays.
 */
export function withUndos(
  before: readonly StoredUndo[],
  bakes: readonly Bake[],
  made: readonly StoredUndo[],
): StoredUndo[] {
  const calls = new Set<string | undefined>(bakes.flatMap(({ calls: keys = [] }) => keys));
  const undos = before.map((undo) => (calls.has(undo.ownKey) ? undefined : undo));
  const undoIn = ({ flows, undoKey }: StoredUndo): string => `${flows.join()}/${undoKey}`;
  const places = new Map(before.flatMap((undo, index) => [undo.ownKey, undoIn(undo)].map((key) => [key, index])));
  const taken = new Set<number>();
  for (const undo of made) {
    // The place of a call that is made again is that call's, whatever other step has the same undo.
    const byUndo = places.get(undoIn(undo));
    const isFree = byUndo !== undefined && !taken.has(byUndo) && undos[byUndo] !== undefined;
    const index = (undo.ownKey ? places.get(undo.ownKey) : undefined) ?? (isFree ? byUndo : undos.length);
    undos[index] = undo;
    taken.add(index);
  }
  return undos.filter((undo) => undo !== undefined);
}

/** Refuses bakes whose set-up a teardown on another host may have undone since the state was `before`. */
export function checkNotUndone(before: State, now: State, made: Pick<State, 'bakes' | 'undos'>): void {
  const { bakes, undos } = made;
  const lost = bakes.find(
    (baked) => before.bakes.includes(baked) && !now.bakes.some(({ flow }) => flow === baked.flow),
  );
  if (lost) refuse('conflict', `a teardown has just removed the bake of ${lost.flow}. Repeat the command`);
  const keys = standingKeys({ bakes, undos });
  const left = standingKeys({ undos: now.undos });
  const gone = before.undos?.filter((undo) => !keysOf(undo).some((key) => left.has(key))) ?? [];
  const started = now.undos?.filter(({ isStarted }) => isStarted) ?? [];
  const undo = [...gone, ...started].find((each) => keysOf(each).some((key) => keys.has(key)));
  if (undo) refuseUndone(undo);
}

export function refuseUndone(undo: StoredUndo): never {
  const finish = undo.isStarted ? `Let it finish, with: riser deactivate --teardown ${undo.flows[0]}. Then` : 'Now';
  return refuse(
    'conflict',
    `a teardown is undoing the step ${undo.label} of ${undo.flows[0]}. ${finish} repeat the command`,
  );
}
