// The undos that the state keeps for a teardown, and how a command's bakes change them.
import { randomUUID } from 'node:crypto';
import { refuse } from '../../common/failure.ts';
import { remember } from '../../common/memo.ts';
import type { CompiledFlow } from '../compiler/compile.ts';
import { withoutSecrets } from '../compiler/shapes.ts';
import type { StepRecord } from '../interpreter/scope.ts';
import { parseValue, textOf } from '../json.ts';
import { type Step, stepsIn } from '../plan.ts';
import { type FlowSetUp, keyOf, type ListedUndo } from './set-up.ts';
import type { Bake, State, StoredUndo } from './state.ts';

/** One undo, for all the flows of a command that have it. */
export interface MadeUndo extends ListedUndo {
  readonly stored: StoredUndo & { readonly flows: string[] };
  /** The records of the other flows' steps. */
  readonly same: StepRecord[];
}

/** Flows have the same undo if it undoes the same call, or is itself the same call. */
export function distinctUndos(listed: readonly ListedUndo[]): MadeUndo[] {
  const counts = new Map<FlowSetUp, Map<string, number>>();
  const byKey = new Map<string, MadeUndo>();
  return listed.flatMap((undo) => {
    const { flow, record } = undo;
    const countsOfFlow = remember(counts, flow, () => new Map<string, number>());
    const stored = storedUndo(undo, countsOfFlow);
    const first = byKey.get(stored.key) ?? byKey.get(stored.undoKey);
    if (first && !first.stored.flows.includes(flow.program.name)) {
      first.stored.flows.push(flow.program.name);
      first.same.push(record);
      return [];
    }
    const made = { ...undo, stored, same: [] };
    byKey.set(stored.key, made).set(stored.undoKey, made);
    return made;
  });
}

export function storedUndo(
  { flow, call, key, undoes }: ListedUndo,
  counts = new Map<string, number>(),
): MadeUndo['stored'] {
  const { target, attempts, label } = call;
  const { name, undoInputs } = flow.program;
  const input = withoutSecrets(parseValue(textOf(call.input)), undoInputs.get(target)?.().shape, undefined) ?? null;
  const undoKey = `undo-${keyOf(target, input, counts)}`;
  return { id: randomUUID(), key: key ?? undoKey, undoKey, undoes, flows: [name], label, target, attempts, input };
}

/** The keys of all the set-up that earlier commands have left standing. */
export function standingKeys({ bakes, activations, undos = [] }: Partial<State>): Set<string> {
  const calls = [...(bakes ?? []), ...(activations ?? [])].flatMap((each) => each.calls ?? []);
  return new Set([...calls, ...undos.flatMap(({ key, undoKey }) => [key, undoKey])]);
}

/** The bake of a release before teardowns does not say what it has made, so any call of the same activity may be its own. */
export function mayHaveMade(program: CompiledFlow, { bakes }: State, { undoes, flows }: StoredUndo): boolean {
  if (!bakes.some(({ flow, calls }) => flow === program.name && !calls)) return false;
  const calls = ({ action }: Step): boolean => action.kind === 'activity' && action.target.activity === undoes;
  return flows.includes(program.name) || stepsIn(program.bake.steps).some(calls);
}

/**
 * A call that is made again keeps its place, since later set-up may rest on it, and takes the undo that it has now. What
 * a flow no longer makes is still there, so its undo stays.
 */
export function withUndos(
  before: readonly StoredUndo[],
  bakes: readonly Bake[],
  made: readonly StoredUndo[],
): StoredUndo[] {
  const calls = new Map(bakes.map(({ flow, calls: keys }) => [flow, new Set(keys)]));
  const undos = before.map((undo) => ({
    ...undo,
    flows: undo.flows.filter((flow) => !calls.get(flow)?.has(undo.key)),
  }));
  const places = new Map(before.flatMap(({ key, undoKey }, index) => [key, undoKey].map((each) => [each, index])));
  const taken = new Set<number>();
  for (const undo of made) {
    const index = [places.get(undo.key), places.get(undo.undoKey)].find((at) => at !== undefined && !taken.has(at));
    const flows = [...new Set([...undo.flows, ...(index === undefined ? [] : undos[index]!.flows)])];
    undos[index ?? undos.length] = { ...undo, flows };
    if (index !== undefined) taken.add(index);
  }
  return undos.filter(({ flows }) => flows.length > 0);
}

/** Refuses bakes whose set-up a teardown on another host may have undone since the state was `before`. */
export function checkNotUndone(before: State, now: State, { bakes }: { bakes: readonly Bake[] }): void {
  const lost = bakes.find(
    (baked) => before.bakes.includes(baked) && !now.bakes.some(({ flow }) => flow === baked.flow),
  );
  if (lost) refuse('conflict', `a teardown has just removed the bake of ${lost.flow}. Repeat the command`);
  const keys = new Set(bakes.flatMap(({ calls = [] }) => calls));
  const left = new Set(now.undos?.map(({ key }) => key));
  const gone = before.undos?.filter(({ key }) => !left.has(key)) ?? [];
  const undo = [...gone, ...(now.undos ?? []).filter(({ isStarted }) => isStarted)].find(({ key }) => keys.has(key));
  if (undo) refuseUndone(undo);
}

export function refuseUndone(undo: StoredUndo): never {
  const finish = undo.isStarted ? `Let it finish, with: riser deactivate --teardown ${undo.flows[0]}. Then` : 'Now';
  return refuse(
    'conflict',
    `a teardown is undoing the step ${undo.label} of ${undo.flows[0]}. ${finish} repeat the command`,
  );
}
