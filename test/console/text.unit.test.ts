import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endpoint } from '../../src/console/api.ts';
import { pairsOf } from '../../src/console/parts/code.tsx';
import { addressOf } from '../../src/console/parts/links.tsx';
import { search } from '../../src/console/parts/table.tsx';
import { ROUTES } from '../../src/resources/routes.ts';

const SEEDED = { seed: 7, numRuns: 300 };
const lines = fc.array(fc.constantFrom('a', 'a,', 'b', 'c', '}', ''), { maxLength: 20 });

test('a side-by-side view holds both texts whole, and calls only equal lines unchanged', () => {
  const holds = fc.property(lines, lines, (before, after) => {
    const pairs = pairsOf(before, after);
    expect(pairs.flatMap(({ left }) => left ?? [])).toEqual(before);
    expect(pairs.flatMap(({ right }) => right ?? [])).toEqual(after);
    for (const { left, right } of pairs.filter(({ isChanged }) => !isChanged))
      expect(left.replace(',', '')).toBe(right.replace(',', ''));
  });
  fc.assert(holds, SEEDED);
});

test('texts too different to match are shown whole', () => {
  const [before, after] = ['a', 'b'].map((letter) => Array.from({ length: 3000 }, (_, index) => letter + index));
  expect(pairsOf(before, after)).toEqual(before.map((left, index) => ({ left, right: after[index], isChanged: true })));
});

test('any name stays one segment of an address, and any value one parameter', () => {
  const names = fc.string({ unit: 'binary', minLength: 1 }).filter((name) => !/^\.\.?$/.test(name));
  const holds = fc.property(fc.oneof(names, fc.constant('a/b?c#d%2F&e')), (name) => {
    const { address } = endpoint(ROUTES.runs.history, { id: name }, { name });
    const { pathname, searchParams } = new URL(address, 'http://127.0.0.1');
    expect(pathname.split('/').map(decodeURIComponent)).toEqual(['', 'v1', 'runs', name, 'history']);
    expect([...searchParams]).toEqual([['name', name]]);
    expect(addressOf('runs', name).split(/[/?#]/).map(decodeURIComponent)).toEqual(['', 'runs', name]);
  });
  fc.assert(holds, SEEDED);
});

test('a search puts the name itself first, then beginnings, other names and descriptions', () => {
  const items = [
    { name: 'Notify', text: 'Will send a mail' },
    { name: 'ResendMail', text: '' },
    { name: 'Archive', text: 'mail' },
    { name: 'SendMailLater', text: '' },
    { name: 'SendMail', text: '' },
  ];
  const found = search(items, ' send MAIL', ({ text }) => text).map(({ name }) => name);
  expect(found).toEqual(['SendMail', 'SendMailLater', 'ResendMail', 'Notify']);
});
