import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bake, changedSources } from '../../../src/flows/activation/bake.ts';
import type { RunPlan } from '../../../src/flows/activation/set-up.ts';
import type { State } from '../../../src/flows/activation/state.ts';
import { checkNotUndone, piecesOf, withUndos } from '../../../src/flows/activation/undos.ts';
import { forwardTo, type StepCall } from '../../../src/flows/interpreter/environment.ts';
import { Run } from '../../../src/flows/interpreter/run.ts';
import { variablesOf } from '../../../src/flows/runs/launcher.ts';
import type { Json } from '../../support/riser.ts';
import { compileAll, plain } from '../support/compile.ts';

type Flows = Record<string, object>;

const filesOf = (flows: Flows) =>
  compileAll(Object.fromEntries(Object.entries(flows).map(([name, flow]) => [`${name}.yaml`, flow])));
const make = (name: string, input = {}, more = {}) => ({
  activity: 'Echo',
  input: { name: `'${name}'`, ...input },
  undo: 'Undo',
  infra: true,
  ...more,
});
const failing = (...after: string[]) => ({ activity: 'Fail', infra: true, after });
const routed = (path: string, steps: object, input?: object) => ({
  triggers: { t: { route: { path }, input } },
  steps,
});
const reply = (body: unknown, more = {}) => ({ reply: { body }, after: ['t'], ...more });

/** A state, and activities that echo. */
class World {
  state: State = { format: 1, change: '', bakes: [], activations: [] };
  files;
  calls: string[] = [];
  /** What an activity adds to its output. */
  extra = {};
  /** The most calls that were under way at once. */
  atOnce = 0;
  #open = 0;
  #ids = 0;

  constructor(flows: Flows) {
    this.files = filesOf(flows);
    expect(this.files.flatMap(({ problems }) => problems)).toEqual([]);
  }

  async bake(...names: string[]) {
    const { files, state } = this;
    const programs = files.filter(({ name }) => !names.length || names.includes(name)).map(({ program }) => program!);
    const runPlan: RunPlan = (plan, variables, makeRun) =>
      new Promise((resolve) =>
        makeRun(this.#environment()).start(plan, variables, (end) => resolve({ ...end, id: '' })),
      );
    this.calls = [];
    const { made, undos } = await bake({ programs, files, state }, runPlan);
    const bakes = [...state.bakes.filter(({ flow }) => !made.some((each) => each.flow === flow)), ...made];
    this.state = plain({ ...state, bakes, undos: withUndos(state.undos ?? [], made, undos) });
  }

  bakeOf(flow: string) {
    return this.state.bakes.find((each) => each.flow === flow)!;
  }

  /** The replies of a run of its first trigger. */
  async fire(flow: string) {
    const { plan, name } = this.files.find((each) => each.name === flow)!.program!.triggers[0]!;
    const { frozen, inputs } = this.bakeOf(flow);
    const replies: Json[] = [];
    const variables = variablesOf({ plan, frozen, input: inputs[name], isRecorded: false }, {});
    const ending: Json = await new Promise((onEnd) =>
      new Run(this.#environment(replies)).start(plan, variables, onEnd),
    );
    expect(ending.stop).toBeUndefined();
    return replies;
  }

  #environment(replies: Json[] = []) {
    const perform = async ({ target, input: given, isUndo }: StepCall) => {
      const input = plain(given);
      this.calls.push(`${isUndo ? '-' : '+'}${input.name ?? target.activity}`);
      this.atOnce = Math.max(this.atOnce, ++this.#open);
      for (let turns = input.turns ?? 0; turns >= 0; turns--) await nextTurn();
      this.#open -= 1;
      if (input.name === 'feed') return { name: `feed${++this.#ids}` };
      if (target.activity === 'Fail') throw new Error('it broke');
      return target.activity === 'Login' ? { user: 'ada', token: 'hunter2' } : { ...input, ...this.extra };
    };
    return {
      id: '',
      call: (call: StepCall, listener: Json) => forwardTo(perform(call), listener),
      now: Date.now,
      pause: async () => {},
      sleep: () => new Promise<void>(() => {}),
      reply: ({ body }: Json) => void replies.push(plain(body)),
      decode: (_schema: unknown, value: unknown) => value,
      resolve: async (ref: Json) => ref,
    };
  }
}

describe('the compiler', () => {
  const db = {
    steps: {
      card: { activity: 'Get', infra: true },
      login: { activity: 'Login', infra: true },
      other: { activity: 'Get' },
    },
  };

  test.each([
    ['unknown-flow', 'Did you mean db?', 'flows.dbb.card'],
    ['unknown-step', 'Did you mean card?', 'flows.db.cards'],
    ['unknown-step', 'is not infra', 'flows.db.other'],
    ['unknown-step', 'flows.NAME.STEP', 'flows.db'],
    ['unknown-step', 'flows.NAME.STEP', 'flows[t.method].card'],
    ['cel-error', 'colour', 'flows.db.card.colour'],
    ['cel-error', '+', 'flows.db.card.id + 1'],
    ['secret-in-bake', 'flows.db.login.token is secret', 'flows.db.login.token'],
    ['unknown-flow', 'broken has problems', 'flows.broken.a'],
  ])('refuses with %s, %s: %s', (code, text, body) => {
    const broken = { steps: { a: make('a'), b: { activity: 'Missing' } } };
    const { problems } = filesOf({ broken, db, main: routed('x', { out: reply(body) }) })[2]!;
    expect(problems).toMatchObject([{ code, line: expect.any(Number) }]);
    expect(`${problems[0]!.message} ${problems[0]!.remedy}`).toContain(text);
  });

  test('refuses each flow of a cycle, and those that read them', () => {
    const files = filesOf({
      a: { steps: { x: make('x', { of: 'flows.b.y' }) } },
      b: { steps: { y: make('y', {}, { after: ['z'] }), z: { activity: 'Echo', input: 'flows.a.x' } } },
      c: { steps: { w: make('w', { of: 'flows.a.x' }) } },
    });
    expect(files.map(({ problems }) => problems.map(({ message }) => message))).toEqual([
      ['cycle: a.x waits for itself: a.x needs b.y needs b.z needs a.x'],
      ['cycle: b.z waits for itself: b.z needs a.x needs b.y needs b.z'],
      ['unknown-flow: the flow a has problems'],
    ]);
  });

  test('notes an undo that a teardown cannot give its secret', () => {
    const steps = {
      login: { activity: 'Login' },
      a: make('a', {}, { after: ['login'], undoInput: { t: 'login.token' } }),
    };
    expect(filesOf({ main: { steps } })[0]!.program!.notes).toEqual([expect.stringContaining('without the secret')]);
  });
});

describe('reading', () => {
  test('works in steps, infra steps, inputs and after, and bakes what the reader needs', async () => {
    const world = new World({
      'my-db': { steps: { pool: make('pool', { turns: 3 }), late: make('late', { turns: 9 }) } },
      unrelated: { steps: { no: make('no') } },
      app: routed(
        'x',
        {
          table: make('table', { of: "(flows['my-db']).pool.name" }, { after: ["flows['my-db'].late"] }),
          out: reply(['table.of', 't.input.from', "[1].map(n, flows['my-db']['pool'].name + '!')"]),
        },
        { from: "flows['my-db'].pool.name" },
      ),
    });
    await world.bake('app');
    expect(world.calls).toEqual(['+late', '+pool', '+table']);
    expect(await world.fire('app')).toEqual([['pool', 'pool', ['pool!']]]);
    await world.bake('app');
    expect(world.calls).toEqual(['+table']);
  });

  test('goes both ways, if no step waits for itself', async () => {
    const world = new World({
      a: { steps: { one: make('one'), three: make('three', { of: 'flows.b.two' }) } },
      b: { steps: { two: make('two', { of: 'flows.a.one' }), four: make('four', { of: 'flows.a.three' }) } },
    });
    await world.bake('b');
    expect(world.calls).toEqual(['+one', '+two', '+three', '+four']);
  });

  test("leaves a flow's own `flows` alone", async () => {
    const world = new World({ app: routed('x', { flows: make('own', { a: { b: 1 } }), out: reply('flows.a.b') }) });
    await world.bake();
    expect(await world.fire('app')).toEqual([1]);
  });

  test('follows a skip or a tolerated failure', async () => {
    const world = new World({
      db: { steps: { off: make('off', {}, { when: false }), bad: { ...failing(), onError: 'continue' } } },
      app: routed('x', {
        a: reply('flows.db.off.name'),
        b: reply('flows.db.bad.name'),
        c: reply(['flows.db.steps.off.skipped', 'flows.db.steps.bad.failed']),
      }),
    });
    await world.bake();
    expect(await world.fire('app')).toEqual([[true, true]]);
  });

  test('a called flow has its own set-up, its input and its caller’s set-up', async () => {
    const called = {
      call: { input: { type: 'object', properties: { n: { type: 'integer' } } } },
      input: { q: 'queue.name' },
    };
    const world = new World({
      app: routed('x', {
        pool: make('pool'),
        early: { flow: 'middle', infra: true },
        late: { flow: 'middle', after: ['t'] },
        out: reply(['early', 'late']),
      }),
      middle: { triggers: { c: { call: {} } }, steps: { inner: { flow: 'leaf', input: { n: 1 } } }, result: 'inner' },
      leaf: {
        triggers: { called },
        steps: { queue: make('queue'), off: make('off', {}, { when: false }) },
        result: ['called.n', 'called.input.q', 'queue.name', 'flows.app.pool.name', 'steps.off.skipped'],
      },
    });
    await world.bake('app');
    const result = [1, 'queue', 'queue', 'pool', true];
    expect(await world.fire('app')).toEqual([[result, result]]);
  });

  test('a reader is stale once a value has changed, through any number of flows', async () => {
    const world = new World({
      a: { steps: { x: make('x') } },
      b: { steps: { y: make('y', { of: 'flows.a.x' }) } },
      c: { steps: { z: make('z', { of: 'flows.b.y' }) } },
    });
    const changed = () => changedSources(world.bakeOf('c'), world.state, world.files);
    await world.bake();
    await world.bake('a');
    expect(changed()).toEqual([]);
    world.extra = { id: 2 };
    await world.bake('a');
    expect(changed()).toEqual(['a']);
    await world.bake('c');
    expect([world.calls, changed()]).toEqual([['+y', '+z'], []]);
  });

  test('a value too large to keep unread is baked again for a new reader', async () => {
    const db = { steps: { big: make('big', { list: 'lists.range(2000)' }) } };
    const world = new World({ db });
    await world.bake();
    world.files = filesOf({ db, app: routed('x', { out: reply('size(flows.db.big.list)') }) });
    await world.bake('app');
    expect([world.calls, await world.fire('app')]).toEqual([['+big'], [2000]]);
  });
});

describe('one program', () => {
  test('flows take turns at an activity, and the calls of one flow do not', async () => {
    const world = new World({ one: { steps: { a: make('ext') } }, two: { steps: { a: make('ext', { n: 2 }) } } });
    await world.bake();
    expect([world.calls, world.atOnce]).toEqual([['+ext', '+ext'], 1]);
    world.files = filesOf({ one: { steps: { a: make('ext') } }, two: { steps: { a: make('ext'), b: make('ext') } } });
    await world.bake();
    expect([world.calls.length, world.atOnce]).toEqual([3, 2]);
  });

  test('a call that waits for its turn does not start after a failure, unless that is tolerated', async () => {
    const world = new World({ one: { steps: { a: failing() } }, two: { steps: { a: failing() } } });
    await expect(world.bake()).rejects.toThrow(/^the bake of one failed: [^\n]*$/);
    expect(world.calls).toEqual(['+Fail']);
    const tolerant = { steps: { a: { ...failing(), onError: 'continue' } } };
    world.files = filesOf({ one: tolerant, two: tolerant });
    await world.bake();
    expect(world.calls).toEqual(['+Fail', '+Fail']);
  });

  test('each flow gets its own output, and a later bake replaces only its own undo', async () => {
    const flow = (path: string) => routed(path, { feed: make('feed'), out: reply('feed.name') });
    const world = new World({ a: flow('a'), b: flow('b') });
    await world.bake();
    expect([await world.fire('a'), await world.fire('b')]).toEqual([['feed1'], ['feed2']]);
    await world.bake('a');
    expect(world.state.undos).toMatchObject([
      { flows: ['a'], input: { name: 'feed3' } },
      { flows: ['b'], input: { name: 'feed2' } },
    ]);
  });

  test.each([
    ['each output', make('feed'), ['-feed2', '-feed1'], ['-feed4']],
    ['the same undo once', make('feed', {}, { undoInput: { name: "'all'" } }), ['-all'], []],
    ['the same call and output once', make('ext'), ['-ext'], []],
  ])('a failure undoes %s, and nothing that stands', async (_title, step, together, afterA) => {
    const world = new World({ a: { steps: { step } }, b: { steps: { step, bad: failing('step') } } });
    const undone = () => world.calls.filter((call) => call.startsWith('-'));
    await expect(world.bake()).rejects.toThrow('it broke');
    expect(undone()).toEqual(together);
    await world.bake('a');
    await expect(world.bake('b')).rejects.toThrow('it broke');
    expect(undone()).toEqual(afterA);
    await expect(world.bake()).rejects.toThrow('it broke');
    expect(undone().length).toBe(afterA.length);
  });

  test('a failure stops the other flows, and leaves what an earlier command has made', async () => {
    const good = { steps: { live: make('live') } };
    const world = new World({ good });
    await world.bake();
    const group = {
      infra: true,
      steps: {
        same: make('live', {}, { infra: undefined }),
        inner: { activity: 'Fail', input: { turns: 5 }, after: ['same'] },
      },
    };
    const waiting = {
      steps: { made: make('made'), nap: { sleep: '1h', infra: true }, never: make('never', {}, { after: ['nap'] }) },
    };
    world.files = filesOf({ bad: { steps: { group } }, good, waiting });
    await expect(world.bake()).rejects.toThrow('the bake of bad failed: step group.inner');
    expect(world.calls).toEqual(['+live', '+Fail', '+live', '+made', '-made']);
  });

  test('a failure leaves what the bake of an older release may have made', async () => {
    const bad = {
      steps: { ext: make('ext'), own: { activity: 'Login', infra: true, undo: 'Undo' }, bad: failing('ext', 'own') },
    };
    const world = new World({ bad, old: { steps: { ext: make('ext') } } });
    world.state = { ...world.state, bakes: [{ flow: 'old', version: '', at: '', inputs: {}, frozen: {} }] };
    await expect(world.bake('bad')).rejects.toThrow('it broke');
    expect(world.calls).toEqual(['+ext', '+Login', '+Fail', '-Undo']);
  });

  test.each([
    ['ext', []],
    ['feed', ['-feed1']],
  ])('a tolerated failure undoes only what no other flow has: %s', async (name, undone) => {
    const steps = { same: make(name, {}, { infra: undefined }), inner: { activity: 'Fail', after: ['same'] } };
    const world = new World({
      a: { steps: { group: { infra: true, onError: 'continue', steps } } },
      b: { steps: { same: make(name) } },
    });
    await world.bake();
    expect(world.calls.filter((call) => call.startsWith('-'))).toEqual(undone);
  });

  test('stores the undos of loops and groups in order, and no secret', async () => {
    const inner = make('inner', {}, { infra: undefined });
    const world = new World({
      db: {
        steps: {
          login: { activity: 'Login', infra: true, undo: 'Undo' },
          each: make(
            'each',
            { n: 'item' },
            { forEach: [1, 2], concurrency: 1, after: ['login'], undoInput: ['item', 'login'] },
          ),
          group: { infra: true, after: ['each'], steps: { inner }, result: { user: 'login' }, undo: 'Undo' },
        },
      },
      app: routed('x', { copy: make('copy', { all: 'flows.db.login' }), out: reply('flows.db.group') }),
    });
    await world.bake();
    expect(world.state.undos!.map(({ label, input }) => [label, input])).toEqual([
      ['login', { user: 'ada' }],
      ['each[0]', [1, { user: 'ada' }]],
      ['each[1]', [2, { user: 'ada' }]],
      ['group.inner', { name: 'inner' }],
      ['group', { user: { user: 'ada' } }],
      ['copy', { name: 'copy', all: { user: 'ada', token: null } }],
    ]);
    expect(JSON.stringify(world.state)).not.toContain('hunter2');
  });

  test('a later bake keeps the undo of what it no longer makes, and drops one that the file has lost', async () => {
    const world = new World({ db: { steps: { a: make('a1'), b: make('b'), c: make('c') } } });
    await world.bake();
    world.files = filesOf({ db: { steps: { a: make('a2'), b: make('b'), c: make('c', {}, { undo: undefined }) } } });
    await world.bake();
    expect(world.state.undos!.map(({ input }) => (input as Json).name)).toEqual(['a1', 'b', 'a2']);
  });

  test('a bake is refused if a teardown has taken on its set-up, or has undone it meanwhile', async () => {
    const world = new World({ db: { steps: { a: make('a') } } });
    await world.bake();
    const { state } = world;
    const check = (undos: State['undos']) => () => checkNotUndone(state, { ...state, undos }, state);
    expect(check(state.undos)).not.toThrow();
    expect(check([])).toThrow('a teardown is undoing the step a of db');
    expect(check([{ ...state.undos![0]!, isStarted: true }])).toThrow('riser deactivate --teardown db');
    world.state = { ...state, undos: [{ ...state.undos![0]!, isStarted: true }] };
    await expect(world.bake()).rejects.toThrow('a teardown is undoing');
    expect(world.calls).toEqual([]);
  });

  test('in random flows each thing is made after what it needs, and a failure undoes each once, in reverse', async () => {
    const thing = fc.record({
      flows: fc.subarray(['a', 'b', 'c'], { minLength: 1 }),
      needs: fc.nat(),
      turns: fc.nat(3),
    });
    const property = fc.asyncProperty(
      fc.array(thing, { minLength: 1, maxLength: 7 }),
      fc.option(fc.nat(), { freq: 2 }),
      async (things, failsAfter) => {
        const flows: Record<string, Json> = {};
        const needOf = (index: number) => (index === 0 ? undefined : things[index]!.needs % index);
        const nameIn = (flow: string, index: number) =>
          things[index]!.flows.includes(flow) ? `s${index}` : `flows.${things[index]!.flows[0]}.s${index}`;
        for (const [index, { flows: owners, turns }] of things.entries()) {
          for (const flow of owners) {
            const input = index === 0 ? { turns } : { turns, of: `${nameIn(flow, needOf(index)!)}.name` };
            (flows[flow] ??= { steps: {} }).steps[`s${index}`] = make(`${index}`, input);
          }
        }
        if (failsAfter !== null) flows.d = { steps: { bad: failing(nameIn('d', failsAfter % things.length)) } };
        const world = new World(flows);
        const hasFailed = await world.bake().then(
          () => false,
          () => true,
        );
        expect(hasFailed).toBe(failsAfter !== null);
        const made = world.calls.filter((call) => /^\+\d/.test(call)).map((call) => Number(call));
        const undone = world.calls.filter((call) => call.startsWith('-')).map((call) => Number(call.slice(1)));
        const pieces = piecesOf(world.state.undos ?? [], (undo) => undo);
        const stored = pieces.map(([undo]) => Number((undo!.input as Json).name));
        if (!hasFailed) expect(made.length).toBe(things.flatMap((each) => each.flows).length);
        expect([...undone, ...stored].sort((a, b) => a - b)).toEqual([...new Set(made)].sort((a, b) => a - b));
        for (const order of [made, undone.toReversed(), stored]) {
          for (const [at, index] of order.entries()) if (index > 0) expect(order.slice(0, at)).toContain(needOf(index));
        }
      },
    );
    await fc.assert(property, { seed: 21, numRuns: 60 });
  });
});
