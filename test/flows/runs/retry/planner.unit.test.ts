import { describe, expect, test } from 'vitest';
import { callIdOf, type RunEnvironment } from '../../../../src/flows/interpreter/environment.ts';
import type { Contract } from '../../../../src/schema/contract.ts';
import { plain, programOf, routed } from '../../support/compile.ts';
import { Rounds } from './rounds.ts';

const step = (after: string, more = {}) => ({ activity: 'Echo', input: {}, after: [after], ...more });
const undoable = (after: string, more = {}) => step(after, { undo: 'Undo', ...more });

/** A call gives its input and its key, and fails if `broken` has that key. */
async function failed(steps: object, broken: string[], more: Partial<RunEnvironment> = {}, rest = {}) {
  let keys: string[] = [];
  const rounds = new Rounds(
    programOf(routed(steps, rest)).triggers[0]!.plan,
    { body: { list: ['a', 'b', 'c'] } },
    async (call) => {
      keys.push(callIdOf(call));
      if (broken.includes(callIdOf(call))) throw new Error('it broke');
      return { ...plain(call.input), key: callIdOf(call) };
    },
    more,
  );
  expect((await rounds.start()).stop).toBeDefined();
  const retry = async (...stillBroken: string[]) => {
    [keys, broken] = [[], stillBroken];
    const ending = await rounds.start();
    return { keys, error: ending.stop?.message, result: ending.stop ? undefined : plain(ending.result) };
  };
  return { rounds, retry };
}

describe('a retry', () => {
  const order = {
    look: step('t'),
    charge: undoable('look'),
    mail: step('charge', { input: 'charge' }),
    ship: step('mail'),
  };

  test('keeps what finished, gives an undone step a new key, and the failed one its old key', async () => {
    const { rounds, retry } = await failed(
      order,
      ['ship'],
      {},
      { result: ['look.key', 'charge.key'], onFailure: { alert: { activity: 'Echo' } } },
    );
    expect(rounds.plan()).toEqual({
      steps: ['keep look', 'redo charge', 'keep mail', 'repeat ship'],
      notes: ['mail is kept although it has read charge, which runs again'],
    });
    expect((await retry('ship')).keys).toEqual(['charge/2', 'ship', 'charge/2/undo', 'onFailure.alert/2']);
    rounds.plan();
    expect(await retry()).toEqual({ keys: ['charge/3', 'ship'], result: ['look', 'charge/3'] });
  });

  test('calls a failed undo again first, and runs nothing until that succeeds', async () => {
    const { rounds, retry } = await failed(order, ['ship', 'charge/undo']);
    expect(rounds.plan().steps).toContain('undo charge');
    expect(await retry('charge/undo')).toEqual({ keys: ['charge/undo'], error: 'step charge/undo: it broke' });
    rounds.plan();
    expect((await retry()).keys).toEqual(['charge/undo', 'charge/3', 'ship']);
  });

  test('skips a kept step whose condition no longer holds, with those that follow it', async () => {
    const { rounds, retry } = await failed({ ...order, mail: step('charge', { when: "charge.key == 'charge'" }) }, [
      'ship',
    ]);
    rounds.plan();
    expect((await retry()).keys).toEqual(['charge/2']);
  });

  test('runs again all the steps of a group whose undo has run, and keeps those of one that stopped halfway', async () => {
    const group = (after: string) => ({
      after: [after],
      undo: 'Undo',
      steps: { a: { activity: 'Echo' }, b: step('a') },
    });
    const { rounds, retry } = await failed({ whole: group('t'), half: group('whole') }, ['half.b']);
    rounds.plan();
    expect((await retry()).keys).toEqual(['whole.a/2', 'whole.b/2', 'half.b']);
  });

  test('keeps a failure that the run went on from, with its error', async () => {
    const steps = {
      card: step('t', { onError: 'continue' }),
      each: step('t', { forEach: 't.body.list', onError: 'continue' }),
      invoice: step('each', { when: 'steps.card.failed' }),
    };
    const result = ['steps.card.error.message', 'steps.each.errors'];
    const { rounds, retry } = await failed(steps, ['card', 'each[1]', 'invoice'], {}, { result });
    rounds.plan();
    expect(await retry()).toEqual({
      keys: ['invoice'],
      result: ['it broke', [{ index: 1, message: 'step each[1]: it broke' }]],
    });
  });

  test('knows an item by its value when the list changes', async () => {
    const forEach = "hold.key == 'hold' ? ['a', 'b', 'c'] : ['new', 'b', 'a', 'a']";
    const steps = { hold: undoable('t'), each: step('hold', { forEach, concurrency: 1 }) };
    const { rounds, retry } = await failed(steps, ['each[1]'], {}, { result: 'each.map(one, one.key)' });
    expect(rounds.plan().notes).toEqual([expect.stringContaining('the list of each[] comes from hold')]);
    expect((await retry()).result).toEqual(['each[0]/2', 'each[1]', 'each[0]', 'each[3]/2']);
  });

  test('sends again under another key, and warns of a kept step that came after an undone one', async () => {
    const keys: string[] = [];
    const steps = {
      charge: undoable('t'),
      told: { send: { event: 'told', key: 'charge.key' } },
      same: { send: { event: 'told', key: "'one'" }, after: ['told', 'charge'] },
      last: step('t', { after: ['same'] }),
    };
    const { rounds, retry } = await failed(steps, ['last'], { send: async ({ key }) => void keys.push(key) });
    expect(rounds.plan().notes).toContain('same is kept although it came after charge, which runs again');
    await retry();
    expect(keys).toEqual(['charge', 'one', 'charge/2']);
  });

  test('keeps answers, events, sends and sleeps, but waits again under another key', async () => {
    const done: string[] = [];
    const environment: Partial<RunEnvironment> = {
      sleep: async () => void done.push('sleep'),
      send: async ({ label }) => void done.push(label),
      wait: async ({ key }) => (done.push(key) && key === 'never' ? undefined : { body: { key } }),
      ask: async () => ({ url: String(done.push('form')), answer: Promise.resolve({ ok: true }), close: () => true }),
    };
    const steps = {
      charge: undoable('t'),
      asked: { form: { schema: { type: 'object', properties: { ok: { type: 'boolean' } } } }, after: ['charge'] },
      nap: { sleep: '1h', after: ['asked'] },
      told: { send: { event: 'told', key: "'one'" }, after: ['nap'] },
      same: { wait: { event: 'paid', key: "'order'" }, after: ['told'] },
      other: { wait: { event: 'paid', key: 'charge.key' }, after: ['same'] },
      none: {
        wait: {
          event: 'paid',
          key: "'never'",
          timeout: '1h',
          schema: { type: 'object', properties: { n: { type: 'integer' } } },
        },
        after: ['other'],
      },
      unread: step('none', { input: { n: 'none.body.n' } }),
      ship: step('none'),
    };
    const { rounds, retry } = await failed(steps, ['ship'], environment, {
      result: ['asked', 'same.body', 'other.body'],
    });
    rounds.plan();
    done.length = 0;
    const result = [{ answered: true, values: { ok: true } }, { key: 'order' }, { key: 'charge/2' }];
    expect([await retry(), done]).toEqual([{ keys: ['charge/2', 'ship'], result }, ['charge/2']]);
  });
});

describe('an unrecorded run of the last release, whose records have no lists and no undo calls', () => {
  const trailOf = ({ run }: Rounds) => run.records.map((record) => ({ ...record, forRetry: undefined }));

  test('is retried by position', async () => {
    const steps = {
      some: step('t', { forEach: 't.body.list', onError: 'continue' }),
      each: step('some', { forEach: 't.body.list' }),
    };
    const { rounds, retry } = await failed(steps, ['some[0]', 'each[1]'], {}, { result: 'steps.some.errors' });
    rounds.plan(undefined, trailOf(rounds));
    expect((await retry('each[1]')).keys).toEqual(['each[1]']);
    rounds.plan();
    expect(await retry()).toEqual({ keys: ['each[1]'], result: [{ index: 0, message: 'step some[0]: it broke' }] });
  });

  test.each([
    [['each[1]'], 'the list of each[] comes from hold'],
    [['each[1]', 'hold/undo'], 'the undo of hold failed'],
  ])('is refused when %j have failed', async (broken, cause) => {
    const { rounds } = await failed(
      { hold: undoable('t', { input: 't.body' }), each: step('hold', { forEach: 'hold.list' }) },
      broken,
    );
    expect(() => rounds.plan(undefined, trailOf(rounds))).toThrow(cause);
  });
});

describe('with the latest flow', () => {
  const steps = { look: step('t', { input: { n: 1 } }), ship: step('look') };
  const latest = (edited: object, output?: object, event?: object) => ({
    plan: programOf(routed(edited)).triggers[0]!.plan,
    event: event as Contract['input'],
    contracts: new Map([['Echo', { output, relay: false, raw: false, private: false } as Contract]]),
  });

  test('new steps run, and kept values are read by the new contract', async () => {
    const { rounds, retry } = await failed({ ...steps, gone: { activity: 'Get', after: ['t'] } }, ['ship']);
    const output = { type: 'object', properties: { region: { type: 'string', default: 'eu' } } };
    const edited = { ...steps, pack: step('look', { input: { to: 'look.region' } }), ship: step('pack') };
    expect(rounds.plan(latest(edited, output)).notes).toEqual(['gone is no longer in the flow']);
    expect((await retry()).keys).toEqual(['pack/2', 'ship']);
  });

  test.each([
    [
      'look has ended as a call of Echo, and is now a call of Get',
      latest({ ...steps, look: { activity: 'Get', after: ['t'] } }),
    ],
    ['look is no longer in the flow, and find would be', latest({ find: steps.look, ship: step('find') })],
    ['look is no longer in the flow, and look[] would be', latest({ ...steps, look: step('t', { forEach: '[1]' }) })],
    [
      'the kept value of look has no region, which ship reads',
      latest({ ...steps, ship: step('look', { input: 'look.region' }) }),
    ],
    ['the kept value of look does not fit', latest(steps, { type: 'object', properties: { n: { type: 'string' } } })],
    [
      'the kept value of look does not fit',
      latest(steps, { type: 'object', required: ['m'], properties: { m: { type: 'string' } } }),
    ],
    ['its event does not fit', latest(steps, undefined, { type: 'object', properties: { body: { type: 'string' } } })],
  ])('it is refused if %s', async (cause, flow) => {
    const { rounds } = await failed(steps, ['ship']);
    expect(() => rounds.plan(flow)).toThrow(cause);
  });
});
