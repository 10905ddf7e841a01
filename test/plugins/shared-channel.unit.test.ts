import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SharedChannel, idAfter, idsBetween } from '../../src/plugins/threads/shared-channel.ts';

test('the ring gives back what it took, in order, however writes and reads interleave', () => {
  const output = fc
    .tuple(fc.constantFrom('a', 'é', '語', '🌍'), fc.nat(2700))
    .map(([unit, times]) => unit.repeat(times));
  const step = fc.oneof({ arbitrary: output, weight: 30 }, { arbitrary: fc.constant(null), weight: 1 });
  const property = fc.property(fc.array(step, { minLength: 300, maxLength: 400 }), (steps) => {
    const host = new SharedChannel();
    const thread = new SharedChannel(host.memory);
    const accepted: [number, string][] = [];
    const received: [number, string][] = [];
    const take = () => host.take((id, bytes) => received.push([id, Buffer.from(bytes).toString()]));
    steps.forEach((text, id) => {
      if (text === null) take();
      else if (thread.put(id, text)) accepted.push([id, text]);
    });
    take();
    expect(received).toEqual(accepted);
    expect(thread.put(0, 'an empty ring has room')).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test('a channel that is reset keeps nothing of its last thread', () => {
  const channel = new SharedChannel();
  channel.claim(0);
  channel.put(0, '"left over"');
  channel.reset();
  const received: number[] = [];
  channel.take((id) => received.push(id));
  expect([channel.next, channel.seen, channel.running, received]).toEqual([0, 0, undefined, []]);
});

test('each call is begun by the thread or taken back by the host, never both, even as ids wrap', () => {
  const property = fc.property(fc.array(fc.constantFrom('send', 'claim', 'recall'), { size: 'medium' }), (steps) => {
    const channel = new SharedChannel();
    const first = 2 ** 30 - 5;
    channel.recall(first);
    const owners: number[] = [];
    let [sent, looked] = [0, 0];
    for (const step of [...steps, 'recall']) {
      if (step === 'send') sent += 1;
      if (step === 'claim' && looked < sent && channel.claim(idAfter(first, looked++))) owners.push(looked - 1);
      if (step !== 'recall') continue;
      for (let call = idsBetween(first, channel.recall(idAfter(first, sent))); call < sent; call++) owners.push(call);
    }
    expect(owners).toEqual(Array.from({ length: sent }, (_, call) => call));
  });
  fc.assert(property, { seed: 1 });
});
