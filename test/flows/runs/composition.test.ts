// What a flow reads of a failure, and calls of other flows, on a host and in both kinds of run.
import { describe, expect, test, vi } from 'vitest';
import { plugin } from '../../support/project.ts';
import { activateForAll, inBothModes, MODES, Site } from '../support/site.ts';

const code = `
  import { ApplicationFailure } from '@temporalio/common';
  import { nonRetryable } from 'riser-host/plugin';
  class Declined extends Error {}
  export async function Throw({ how }) {
    if (how === 'late') await new Promise((resolve) => setTimeout(resolve, 5000));
    if (how === 'application') throw ApplicationFailure.nonRetryable('a.b: no', 'Card', { code: 'stolen' });
    throw how === 'final' ? nonRetryable(new Declined('no: never')) : new Declined('no');
  }
  export const Pay = () => ({});`;
const text = { type: 'string' };
const files = plugin('bank', code, {
  activities: {
    Throw: { input: { properties: { how: text } }, retry: { attempts: 1 } },
    Pay: { input: { properties: { card: { ...text, 'x-secret': true } } } },
  },
});
const throwing = (how: unknown, more = {}) => ({ activity: 'Throw', input: { how }, onError: 'continue', ...more });
const note = (is: string) => ({ activity: 'Note', input: { tag: 'order.tag', is } });

const pay = {
  triggers: {
    order: {
      call: {
        input: {
          required: ['tag'],
          properties: { tag: text, pad: text, card: text, pin: { ...text, 'x-secret': true } },
        },
      },
    },
  },
  steps: {
    held: { ...note("'held'"), undo: 'Note', undoInput: { tag: 'order.tag', is: "'released'" } },
    stop: { activity: 'Fail', when: "order.card != ''", after: ['held'] },
    paid: { activity: 'Pay', input: { card: 'order.card' }, after: ['stop'] },
  },
  onFailure: { alert: note("failure.step + ' ' + failure.runId") },
  result: { size: 'size(order.pad)' },
};
const names = ['plain', 'final', 'application', 'late', 'bad'];
const site = new Site(
  {
    pay,
    ...inBothModes({
      errors: {
        steps: {
          ...Object.fromEntries(names.map((name) => [name, throwing(`'${name}'`)])),
          late: throwing("'late'", { startToClose: '1s' }),
          bad: throwing('t.body.number'),
          out: { reply: { body: names.map((name) => `steps.${name}.error`) } },
        },
      },
      order: { steps: { pay: { flow: 'pay', input: 't.body' }, out: { reply: { body: 'pay' } } } },
    }),
  },
  files,
);
activateForAll(site);

describe.concurrent.each(MODES)('$mode', ({ mode }) => {
  test("a step's error has its message, type and details", async () => {
    expect((await site.post(`errors-${mode}`, { number: 1 })).body).toEqual([
      { message: 'no', type: 'Declined', details: [] },
      { message: 'no: never', type: 'Declined', details: [] },
      { message: 'a.b: no', type: 'Card', details: [{ code: 'stolen' }] },
      { message: expect.any(String), type: 'deadline', details: [] },
      {
        message: expect.stringMatching(/^\/how/),
        type: 'bad-input',
        details: [expect.objectContaining({ path: '/how' })],
      },
    ]);
  });

  test('a flow is called with a large input, and refuses a bad one', async () => {
    const pad = 'x'.repeat(300_000);
    expect((await site.post(`order-${mode}`, { tag: `large-${mode}`, pad })).body).toEqual({ size: pad.length });
    const { failure } = (await site.fire(`order-${mode}`, 't', { body: {} })).body;
    expect(failure.message).toBe('step pay: the input does not fit: /tag is required');
  });

  test('a flow that fails is undone, runs its onFailure, and shows no secret of its input', async () => {
    const { runId } = (await site.post(`order-${mode}`, { tag: mode, card: 'card-4242', pin: 'p17' })).body;
    expect(site.notes(mode).map(({ is }) => is)).toEqual(['held', 'released', `pay.stop ${runId}`]);
    const read = () => site.host.request(`/v1/runs/${encodeURIComponent(runId)}`);
    const shown = await vi.waitUntil(() => read().then((run) => run.body.status === 'failed' && run.text), {
      timeout: 100_000,
      interval: 250,
    });
    expect(shown).not.toMatch(/card-4242|p17/);
  });
});
