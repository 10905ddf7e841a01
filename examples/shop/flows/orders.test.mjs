import assert from 'node:assert/strict';
import { test } from 'node:test';
import { nonRetryable } from 'riser-host/plugin';
import { loadFlow } from 'riser-host/testing';

const TEA = { id: 'A1', email: 'ada@example.com', item: 'tea', cents: 900, card: '4242', address: '1 Main Street' };
const PIANO = { ...TEA, item: 'piano', cents: 250_000 };

/** Each stands in for an activity, behind that activity's contract. */
const STUBS = {
  Charge: () => ({ id: 'ch_1' }),
  Refund() {},
  Ship: () => ({ parcel: 'parcel_1' }),
  MailCustomer() {},
  TellStaff() {},
};

/** Places an order in a shop of its own. An activity without a stub is the real one. */
async function place(t, body, stubs = STUBS) {
  const orders = await loadFlow(new URL('orders.yaml', import.meta.url), { stubs });
  t.after(() => orders.close());
  const payments = await orders.alongside('payments');
  const run = await orders.fire('order', { body });
  const pay = () => payments.fire('confirmed', { body: { charge: run.steps.charge.output.id } });
  return { orders, run, pay };
}

const calls = (run) => run.attempts.map(({ activity }) => activity);
const failing = (error) => () => Promise.reject(error);

test('a small order ships once it is paid, by the real plugins', async (t) => {
  const { run, pay } = await place(t, TEA, {});
  assert.equal(run.steps.payment.status, 'running');

  await pay();
  assert.equal(run.status, 'completed');
  assert.deepEqual(calls(run), ['Charge', 'Ship', 'MailCustomer']);
  assert.match(run.steps.shipped.input.text, /on its way/);
});

test('a large order is charged only once it is approved', async (t) => {
  const { run, pay } = await place(t, PIANO);
  assert.equal(run.forms.approval.details.Total, '$2500.00');
  assert.deepEqual(calls(run), ['TellStaff']);

  await run.answer('approval', { button: 'approve' });
  assert.equal(run.steps.charge.input.cents, 250_000);
  await pay();
  assert.equal(run.steps.shipment.status, 'done');
});

test('a rejected order is not charged', async (t) => {
  const { run } = await place(t, PIANO);
  await run.answer('approval', { button: 'reject' });
  assert.deepEqual(calls(run), ['TellStaff', 'MailCustomer']);
  assert.equal(run.steps.rejected.status, 'done');
});

test('an order that nobody decides on in 72 hours is rejected', async (t) => {
  const { orders, run } = await place(t, PIANO);
  await orders.advance('71h');
  assert.equal(run.status, 'running');
  await orders.advance('1h');
  assert.deepEqual(calls(run), ['TellStaff', 'MailCustomer']);
  assert.equal(run.steps.rejected.status, 'done');
});

test('a payment that is confirmed before the order waits for it counts', async (t) => {
  const { orders, run } = await place(t, PIANO);
  await orders.send('paid', 'ch_1');
  await run.answer('approval', { button: 'approve' });
  assert.equal(run.steps.shipment.status, 'done');
});

test('a charge that is not confirmed in a day is refunded', async (t) => {
  const { orders, run } = await place(t, TEA);
  await orders.advance('24h');
  assert.equal(run.status, 'completed');
  assert.deepEqual(calls(run), ['Charge', 'Refund', 'MailCustomer']);
});

test('a declined card alerts the staff, and leaves nothing to refund', async (t) => {
  const { run } = await place(t, TEA, { ...STUBS, Charge: failing(nonRetryable(new Error('the card was declined'))) });
  assert.equal(run.status, 'failed');
  assert.deepEqual(calls(run), ['Charge', 'TellStaff']);
  assert.match(run.steps['onFailure.alert'].input.text, /Order A1 failed.*declined/);
});

test('an order that cannot be shipped is refunded, and then the staff is alerted', async (t) => {
  const { run, pay } = await place(t, TEA, { ...STUBS, Ship: failing(new Error('the carrier is down')) });
  await pay();
  await run.finish();
  assert.deepEqual(calls(run), ['Charge', 'Ship', 'Ship', 'Ship', 'Refund', 'TellStaff']);
  assert.deepEqual(run.steps.charge.undo, { activity: 'Refund', input: { id: 'ch_1' } });
  assert.equal(run.failure.step, 'shipment');
});

test('a shipped order is not refunded for a lost mail', async (t) => {
  const { run, pay } = await place(t, TEA, { ...STUBS, MailCustomer: failing(new Error('the server is down')) });
  await pay();
  await run.finish();
  assert.equal(run.status, 'completed');
  assert.equal(run.steps.charge.undo, undefined);
});
