import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Mailbox } from '../../../src/flows/events/mailbox.ts';
import type { Offer, OfferOutcome } from '../../../src/flows/events/protocol.ts';
import { Raw } from '../../../src/flows/json.ts';
import { compileAll, routed } from '../support/compile.ts';

const KEEP_MS = 1000;
const UNFIT = { code: 'bad-input', message: 'unfit' } as const;

const action = fc.oneof(
  fc.record({ is: fc.constant('send' as const), id: fc.nat(12) }),
  fc.record({ is: fc.constant('wait' as const), isPicky: fc.boolean() }),
  fc.record({ is: fc.constantFrom('end' as const, 'renew' as const), which: fc.nat(8) }),
  fc.record({ is: fc.constantFrom('pass' as const, 'continue' as const) }),
);

/** A picky wait refuses the events with odd ids. */
const takes = (origin: string, id: string) => origin === 'any' || Number(id) % 2 === 0;

test('each event goes to the oldest open wait that takes it, once, and is otherwise kept for its time', async () => {
  const property = fc.asyncProperty(fc.array(action, { maxLength: 60, size: 'max' }), async (actions) => {
    let now = 0;
    const open = new Set<string>();
    const taken: string[][] = [];
    const offer = async ({ wait: { ticket, origin }, id }: Offer): Promise<OfferOutcome> => {
      if (!open.has(ticket)) return 'gone';
      if (!takes(origin, id)) return UNFIT;
      open.delete(ticket);
      taken.push([id, ticket]);
      return 'taken';
    };
    let mailbox = new Mailbox({}, offer, () => now);

    const waits: Offer['wait'][] = [];
    const accepted = new Set<string>();
    const expected: string[][] = [];
    let kept: { id: string; until: number }[] = [];
    for (const each of actions) {
      if (each.is === 'pass') now += KEEP_MS / 2;
      if (each.is === 'continue') mailbox = new Mailbox(JSON.parse(JSON.stringify(mailbox.state)), offer, () => now);
      if (each.is === 'end') open.delete(String(each.which));
      if (each.is === 'renew' && waits[each.which]) await mailbox.wait(waits[each.which]!);
      if (each.is === 'wait') {
        const ticket = String(waits.length);
        const wait = { id: `run-${ticket}`, runId: '', ticket, origin: each.isPicky ? 'picky' : 'any', until: 1e9 };
        const event = kept.find(({ id, until }) => until > now && takes(wait.origin, id));
        kept = kept.filter((other) => other !== event);
        if (event) expected.push([event.id, ticket]);
        waits.push(wait);
        open.add(ticket);
        await mailbox.wait(wait);
      }
      if (each.is === 'send') {
        const id = String(each.id);
        const waiting = waits.filter(({ ticket }) => open.has(ticket));
        const taker = waiting.find(({ origin }) => takes(origin, id));
        const answer = await mailbox.send({ id, digest: id, body: { value: id }, keepMs: KEEP_MS });
        if (accepted.has(id)) expect(answer.isRepeat).toBe(true);
        else if (taker) {
          expect(answer).toEqual({ runId: taker.id });
          expected.push([id, taker.ticket]);
        } else if (waiting.length > 0) expect(answer).toEqual({ refusal: UNFIT });
        else {
          expect(answer).toEqual({ keptUntil: now + KEEP_MS });
          kept.push({ id, until: now + KEEP_MS });
        }
        if (!answer.refusal) accepted.add(id);
      }
      expect(taken).toEqual(expected);
    }
  });
  await fc.assert(property, { seed: 21, numRuns: 200 });
});

test('a full mailbox refuses an event, and still fits a payload', async () => {
  const mailbox = new Mailbox({}, async () => 'gone', Date.now);
  const send = (id: string) => mailbox.send({ id, digest: '', body: { value: 'é'.repeat(125_000) }, keepMs: 1e6 });
  for (const id of 'abcd') expect(await send(id)).toHaveProperty('keptUntil');
  expect(await send('e')).toMatchObject({ refusal: { code: 'conflict' } });
  expect(Buffer.byteLength(JSON.stringify(mailbox.state))).toBeLessThan(2_000_000);
});

test('the compiler compares the body of a send with the waits for its event', () => {
  const schema = {
    type: 'object',
    required: ['cents'],
    properties: { cents: { type: 'integer' }, by: { type: 'string' } },
  };
  const waiting = (schema: object) => ({
    triggers: { t: { schedule: '@daily' } },
    steps: { paid: { wait: { event: 'paid', key: 1, schema }, after: ['t'] } },
  });
  const check = (body: unknown, event = 'paid', others = {}) => {
    const sending = routed({ login: { activity: 'Login' }, tell: { send: { event, key: 1, body }, after: ['t'] } });
    const { problems, program } = compileAll({ 'a.yaml': sending, 'b.yaml': waiting(schema), ...others })[0]!;
    return [...problems.map(({ message }) => message), ...(program?.notes.filter((note) => /event/.test(note)) ?? [])];
  };
  expect(check({ cents: 5 })).toEqual([]);
  expect(check('t.body')).toEqual([]);
  expect(check({ cents: "'5'" })).toEqual([expect.stringMatching(/^type-mismatch: cents of the event paid/)]);
  expect(check({})).toEqual(['missing-field: the event paid needs the field cents']);
  expect(check({ cents: 5, tip: 1 })).toEqual([expect.stringMatching(/^unknown-field/)]);
  expect(check({ cents: 5, by: 'login.token' })).toEqual([expect.stringMatching(/by of the event paid is a secret/)]);
  expect(check({}, 'paid', { 'c.yaml': waiting({ type: 'object' }) })).toEqual([]);
  expect(check({}, 'payd')).toEqual(['the step tell will fail: no flow waits for the event payd. Did you mean paid?']);
});

test('a key keeps 64 MB of large bodies, and small ones beside them', async () => {
  const mailbox = new Mailbox(
    {},
    () => Promise.resolve('gone'),
    () => 0,
  );
  const large = new Raw(new Uint8Array(16 * 1024 * 1024));
  const refusals = [];
  for (const [id, value] of [large, large, large, large, large, {}].entries())
    refusals.push((await mailbox.send({ id: String(id), digest: '', body: { value }, keepMs: KEEP_MS })).refusal?.code);
  expect(refusals).toEqual([undefined, undefined, undefined, undefined, 'conflict', undefined]);
});
