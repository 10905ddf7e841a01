import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readDescriptor } from '../../src/plugins/descriptor/read-descriptor.ts';
import { nameProblems } from '../../src/plugins/names.ts';
import { resolveSettings } from '../../src/settings/settings.ts';
import { flowQueueOf, idPart, serviceBehind } from '../../src/temporal/names.ts';
import { project } from '../support/project.ts';

function problemsOf(section: string, name: string, isOnPlatform = false, keys = {}) {
  const descriptor = `${section}:\n  ${JSON.stringify(name)}: ${JSON.stringify(keys)}\n`;
  const { dir } = project({ 'plugin.yaml': descriptor, 'index.ts': '', 'workflows.ts': '', 'x.json': {} });
  const { activities, workflows, hooks, triggers } = readDescriptor(dir, () => {});
  const [operation] = [...activities, ...workflows, ...hooks, ...triggers];
  expect(operation!.name).toBe(name);
  return nameProblems(operation!, isOnPlatform);
}

test.for([
  ['activities', '', 'is empty'],
  ['activities', 'a\nb', 'control character'],
  ['activities', 'é'.repeat(501), 'longer than 1000 bytes'],
  ['activities', '..', 'URL'],
  ['activities', 'riser.ReadInput', "Riser's own"],
  ['activities', 'setup', 'the host calls by itself'],
  ['triggers', 'handle', 'the host calls by itself'],
  ['workflows', 'say "hi"', 'cannot list runs'],
  ['hooks', 'shop.Paid', 'service.Hook'],
])('in %s, %j is refused at its line', ([section, name, reason]) => {
  expect(problemsOf(section!, name!)).toMatchObject([{ line: 2, message: expect.stringContaining(reason!) }]);
});

test("backplane's rule holds only in an installation, and only for what the platform sees", () => {
  for (const section of ['activities', 'workflows', 'hooks']) {
    expect(problemsOf(section, '__proto__')).toEqual([]);
    expect(problemsOf(section, 'ChargeCard', true)).toEqual([]);
    expect(problemsOf(section, 'charge_card', true)).toMatchObject([{ remedy: expect.stringContaining('ChargeCard') }]);
  }
  expect(problemsOf('activities', 'charge_card', true, { private: true })).toEqual([]);
  expect(problemsOf('triggers', 'on_mail', true)).toEqual([]);
});

test('a service has any name, unless it is part of an installation', () => {
  expect(resolveSettings({ env: { RISER_SERVICE: 'team/a b' } }).service).toBe('team/a b');
  expect(resolveSettings({ service: 'Own', env: { RISER_SERVICE: 'other' } }).service).toBe('Own');
  for (const service of ['', 'a\tb', 'x'.repeat(1001), '/_sys/a/1', 'a"b'])
    expect(() => resolveSettings({ service, env: {} })).toThrow('cannot name a service: it');
  for (const options of [
    { grpcPort: 0 },
    { consul: '127.0.0.1:1' },
    { env: { BACKPLANE_HOOKS_TRANSPORT: 'temporal' } },
  ])
    expect(() => resolveSettings({ service: 'orders_v2', env: {}, ...options })).toThrow('backplane installation');
});

test('different names give different parts of ids, which are short and have no slash', () => {
  const name = fc
    .tuple(
      fc.constantFrom('', 'é'.repeat(300)),
      fc.array(fc.constantFrom('/', '%', '2F', '"', '😀'), { minLength: 1, maxLength: 3 }),
    )
    .map((parts) => parts.flat().join(''));
  const holds = fc.property(name, name, (one, other) => {
    expect(idPart(one) === idPart(other)).toBe(one === other);
    expect(idPart(one)).not.toMatch(/["/]/);
    expect(Buffer.byteLength(idPart(one))).toBeLessThanOrEqual(255);
    if (one.length < 10) expect(serviceBehind(flowQueueOf(one))).toBe(one);
  });
  fc.assert(holds, { seed: 18, numRuns: 300 });
  expect(['orders-2', 'Orders.Prod', 'a b'].map(flowQueueOf)).toEqual([
    'orders-2.flows',
    'Orders.Prod.flows',
    'a b.flows',
  ]);
});
