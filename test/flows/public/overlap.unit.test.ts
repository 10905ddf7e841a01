import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Address, overlaps, Router, segmentsOf } from '../../../src/flows/public/router.ts';

test.each([
  ['cards/count', 'cards/{id}', false],
  ['cards/{id}', 'cards/{id}/x', false],
  ['cards/{id}', 'cards/{key}', true],
  ['a/{x}/c', 'a/b/{y}', true],
  ['a/b/{z}', '{x}/{y}/c', true],
  ['/a/', 'a', true],
])('%s and %s overlap: %s', (one, other, expected) => {
  expect(overlaps({ path: one }, { path: other })).toBe(expected);
});

test('one path overlaps itself where the methods meet', () => {
  expect(overlaps({ path: 'a', methods: ['GET'] }, { path: 'a' })).toBe(true);
  expect(overlaps({ path: 'a', methods: ['GET'] }, { path: 'a', methods: ['POST', 'PUT'] })).toBe(false);
});

const address: fc.Arbitrary<Address> = fc.record({
  methods: fc.constantFrom(undefined, ['GET'], ['POST'], ['GET', 'POST']),
  path: fc
    .array(fc.constantFrom('a', 'b', '*'), { minLength: 1, maxLength: 3 })
    .map((segments) => segments.map((segment, at) => (segment === '*' ? `{p${at}}` : segment)).join('/')),
});

const extend = (paths: string[][]) => paths.flatMap((path) => ['a', 'b', 'z'].map((segment) => [...path, segment]));
const PATHS = [extend([[]]), extend(extend([[]])), extend(extend(extend([[]])))].flat();
const METHODS = ['GET', 'POST', 'PUT'];

const pathsOf = ({ path }: Address) =>
  PATHS.filter((each) => new RegExp(`^${path.replace(/\{\w+\}/g, '\\w')}$`).test(each.join('/')));
const takes = (route: Address, method: string, path: string[]) =>
  (route.methods?.includes(method) ?? true) && pathsOf(route).includes(path);

/** More specific means that it matches some of the other's paths, and no others. */
function isNarrower(one: Address, other: Address) {
  const [mine, theirs] = [pathsOf(one), pathsOf(other)];
  return mine.length < theirs.length && mine.every((path) => theirs.includes(path));
}

test('two routes overlap exactly when some call reaches both and neither is narrower', () => {
  const property = fc.property(address, address, (one, other) => {
    const meet = METHODS.some((method) =>
      pathsOf(one).some((path) => takes(one, method, path) && takes(other, method, path)),
    );
    expect(overlaps(one, other)).toBe(meet && !isNarrower(one, other) && !isNarrower(other, one));
  });
  fc.assert(property, { seed: 8, numRuns: 1500 });
});

test('among routes that do not overlap, the router finds the narrowest for every call', () => {
  const property = fc.property(fc.array(address, { maxLength: 12 }), (candidates) => {
    const routes: (Address & { handle(): void })[] = [];
    for (const each of candidates)
      if (!routes.some((route) => overlaps(route, each))) routes.push({ ...each, handle() {} });
    const router = new Router();
    for (const route of routes) router.add(route);
    for (const method of METHODS) {
      for (const path of PATHS) {
        const reached = routes.filter((route) => takes(route, method, path));
        const narrowest = reached.find((route) =>
          reached.every((other) => other === route || isNarrower(route, other)),
        );
        expect(narrowest !== undefined).toBe(reached.length > 0);
        expect(router.find(method, path)).toBe(narrowest);
      }
    }
  });
  fc.assert(property, { seed: 8, numRuns: 40 });
});

test('a path is what lies between its slashes, less one at each end', () => {
  const property = fc.property(fc.string({ unit: fc.constantFrom('/', 'a', 'bc') }), (path) => {
    const inner = path.replace(/^\/|\/$/g, '');
    expect(segmentsOf(path)).toEqual(inner === '' ? [] : inner.split('/'));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
