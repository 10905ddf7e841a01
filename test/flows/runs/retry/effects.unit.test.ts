// Fails and retries random flows at random steps, against a service that drops a key which it has seen.
import { expect, test } from 'vitest';
import { Random } from '../../../../bench/support/random.ts';
import { callIdOf, type StepCall } from '../../../../src/flows/interpreter/environment.ts';
import type { Ending } from '../../../../src/flows/interpreter/run.ts';
import { compileAll, plain } from '../../support/compile.ts';
import { Rounds } from './rounds.ts';

const FLOWS = 60;
const RUNS_OF_A_FLOW = 8;
const FAULTY_ROUNDS = 4;

/** Each call's input names its effect as `at`: the step, with the values of the items that it is for. */
class FlowWriter {
  readonly flows: Record<string, object> = {};
  readonly #random: Random;
  #names = 0;

  constructor(random: Random) {
    this.#random = random;
  }

  add(name: string) {
    const steps = this.#block("''", 0, ['t']);
    this.flows[`${name}.yaml`] = { triggers: { t: { route: { path: name } } }, steps, ...this.#handler() };
  }

  #chance(percent: number) {
    return this.#random.between(1, 100) <= percent;
  }

  #handler() {
    return this.#chance(40) ? { onFailure: { alert: { activity: 'Echo', input: { alert: 'failure.step' } } } } : {};
  }

  #block(place: string, depth: number, roots: string[]) {
    const steps: Record<string, object> = {};
    const lists: string[] = [];
    for (let left = this.#random.between(depth ? 1 : 3, depth ? 3 : 5); left > 0; left--) {
      const name = `s${++this.#names}`;
      const after = [...roots, ...Object.keys(steps).filter(() => this.#chance(50))];
      const list = lists.length > 0 && this.#chance(70) ? `${this.#random.pick(lists)}.list` : "['a', 'b']";
      const loop = depth < 2 &&
        this.#chance(30) && { forEach: list, as: `${name}Item`, concurrency: this.#random.between(1, 3) };
      const at = `${place} + '/${name}'${loop ? ` + ':' + string(${loop.as})` : ''}`;
      const action = this.#action(at, depth);
      const isTolerant = this.#chance(20);
      const undo = this.#chance(45) && { undo: 'Undo', undoInput: { at, isGroup: !('activity' in action) } };
      if ('activity' in action) action.input = { at, hasUndo: Boolean(undo) };
      if ('activity' in action && !loop && !isTolerant) lists.push(name);
      steps[name] = {
        ...action,
        ...loop,
        ...(!('flow' in action) && undo),
        after,
        ...(isTolerant && { onError: 'continue' }),
      };
    }
    return steps;
  }

  #action(
    at: string,
    depth: number,
  ): { activity: string; input?: object } | { steps: object } | { flow: string; input: object } {
    if (depth === 2 || this.#chance(65)) return { activity: 'Echo' };
    if (this.#chance(65)) return { steps: this.#block(at, depth + 1, []) };
    const flow = `called${++this.#names}`;
    const steps = this.#block('string(given.at)', depth + 1, ['given']);
    this.flows[`${flow}.yaml`] = { triggers: { given: { call: {} } }, steps, ...this.#handler() };
    return { flow, input: { at } };
  }
}

class Service {
  /** The effects that are not undone, and whether each has an undo of its own. */
  readonly standing = new Map<string, boolean>();
  readonly faults: string[] = [];
  readonly #answers = new Map<string, { at: string; list: string[] }>();
  readonly #random: Random;

  constructor(random: Random) {
    this.#random = random;
  }

  take(call: StepCall) {
    const { at = 'alert', alert, hasUndo, isGroup } = plain(call.input);
    const key = callIdOf(call);
    const seen = this.#answers.get(key);
    if (seen && (seen.at !== at || alert)) this.faults.push(`${at} has the key ${key}, which ${seen.at} has had`);
    if (seen) return seen;
    if (call.isUndo) {
      this.standing.delete(at);
      for (const [effect, isOwn] of this.standing)
        if (isGroup && !isOwn && effect.startsWith(`${at}/`)) this.standing.delete(effect);
    } else if (!alert) {
      if (this.standing.has(at)) this.faults.push(`${at} happens twice, now with the key ${key}`);
      this.standing.set(at, hasUndo);
    }
    // A step that runs again gives another list.
    const list = this.#random.shuffled(['a', 'b', 'c', 'd']).slice(this.#random.between(1, 2));
    return this.#answers.set(key, { at, list }).get(key);
  }
}

test('every effect happens once, or is undone', async () => {
  const writer = new FlowWriter(new Random('flows'));
  for (let index = 0; index < FLOWS; index++) writer.add(`main${index}`);
  const files = compileAll(writer.flows);
  expect(files.flatMap(({ problems }) => problems)).toEqual([]);
  const seen = { keep: 0, repeat: 0, redo: 0, undo: 0 };

  for (const { name, program } of files.filter((file) => file.name.startsWith('main'))) {
    for (let index = 0; index < RUNS_OF_A_FLOW; index++) {
      const seed = `${name}/${index}`;
      const random = new Random(seed);
      const service = new Service(random);
      const effects = new Map<string, string>();
      let round = 1;
      let onTerminated: (() => void) | undefined;

      const perform = async (call: StepCall) => {
        const [own, luck] = [round, round > FAULTY_ROUNDS ? 100 : random.between(1, 100)];
        for (let turns = random.between(0, 6); turns > 0; turns--) await Promise.resolve();
        if (own !== round || !onTerminated) return new Promise(() => {});
        if (luck <= 8) throw new Error('it failed before its effect');
        const answer = service.take(call);
        if (luck <= 16) throw new Error('it failed after its effect');
        if (luck <= 17) rounds.run.cancel();
        else if (luck <= 20) {
          rounds.terminate();
          onTerminated();
          onTerminated = undefined;
          return new Promise(() => {});
        }
        return answer;
      };
      const rounds = new Rounds(program!.triggers[0]!.plan, {}, perform);

      for (; ; round++) {
        const ending = await new Promise<Ending | void>((resolve) => {
          onTerminated = resolve;
          void rounds.start().then(resolve);
        });
        if (ending && !ending.stop) break;
        expect(round, `${seed}: ${ending?.stop.message}`).toBeLessThanOrEqual(FAULTY_ROUNDS);
        for (const step of rounds.plan().steps) seen[step.split(' ')[0] as keyof typeof seen] += 1;
      }

      // What the run has gone on from must stand: no value of an undone step is kept, and no key of one is used again.
      for (const { label, status, output } of rounds.run.records)
        if (status === 'done' && plain(output)?.list && !label.includes('onFailure'))
          effects.set(plain(output).at, label);
      const lost = [...effects].filter(([at]) => !service.standing.has(at));
      expect({ faults: service.faults, lost }, seed).toEqual({ faults: [], lost: [] });
    }
  }
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
});
