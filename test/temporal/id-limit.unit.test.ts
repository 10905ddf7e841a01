import fc from 'fast-check';
import { expect, test } from 'vitest';
import { GRPC_STATUS } from '../../src/common/grpc.ts';
import { exceededLimitIn, findIdLimit } from '../../src/temporal/find-id-limit.ts';
import { childIdOf, DEFAULT_ID_LIMIT, fitId, type IdLimit, partInChildId } from '../../src/temporal/id-limit.ts';

const RUNS = { seed: 255, numRuns: 300 };
const limits = fc.record({
  most: fc.integer({ min: 100, max: 300 }),
  unit: fc.constantFrom<IdLimit['unit']>('bytes', 'characters'),
});
const texts = fc.string({ unit: fc.constantFrom('a', '/', 'é', '😀', '%~1/'), maxLength: 300, size: 'max' });
const lengthOf = (id: string, { unit }: IdLimit) => (unit === 'bytes' ? Buffer.byteLength(id) : Array.from(id).length);

test('an id that fits is kept, and any other is made to fit and stays apart from its like', () => {
  const property = fc.property(texts, limits, (id, limit) => {
    const fitted = fitId(id, limit);
    expect(lengthOf(fitted, limit)).toBeLessThanOrEqual(limit.most);
    expect(fitted === id).toBe(lengthOf(id, limit) <= limit.most);
    expect(Buffer.from(fitted).toString()).toBe(fitted);
    expect(fitId(`${id}a`, limit)).not.toBe(fitId(`${id}b`, limit));
  });
  fc.assert(property, RUNS);
});

test("a child's id fits, and gives its part back", () => {
  const property = fc.property(
    texts,
    fc.constantFrom('pay', 'each[12]/undo', 's'.repeat(64)),
    limits,
    (parent, part, limit) => {
      const id = childIdOf(parent, part, limit);
      expect(lengthOf(id, limit)).toBeLessThanOrEqual(limit.most);
      expect(partInChildId(parent, id)).toBe(part);
      expect(childIdOf(`${parent}a`, part, limit)).not.toBe(childIdOf(`${parent}b`, part, limit));
    },
  );
  fc.assert(property, RUNS);
});

const refusal = (code: number, details: string) => Object.assign(new Error(details), { code, details, metadata: {} });

/** The development server has only SQLite, whose columns have no length. */
function serverWith(most: number, store: string | Error) {
  return {
    getClusterInfo: async () => (typeof store === 'string' ? { persistenceStore: store } : Promise.reject(store)),
    async describeNamespace({ namespace }: { namespace: string }) {
      if (namespace.length > most) throw refusal(GRPC_STATUS.INVALID_ARGUMENT, 'Namespace length exceeds limit.');
      throw refusal(GRPC_STATUS.NOT_FOUND, 'Namespace is not found.');
    },
  } as never;
}

test.for([
  [1000, 'cassandra', 1000, 'bytes'],
  [5000, 'sqlite', Infinity, 'bytes'],
  [1000, 'postgres12_pgx', 255, 'characters'],
  [1000, 'mysql8', 255, 'characters'],
  [200, 'postgres12', 200, 'bytes'],
  [999, refusal(GRPC_STATUS.PERMISSION_DENIED, 'Request unauthorized.'), 999, 'bytes'],
] as const)('a server that takes %d, on %s, has the limit %d', async ([given, store, most, unit]) => {
  expect(await findIdLimit(serverWith(given, store))).toEqual({ most, unit });
});

test('an outage is not taken for an answer', async () => {
  await expect(findIdLimit(serverWith(1000, refusal(GRPC_STATUS.UNAVAILABLE, 'down')))).rejects.toThrow('down');
});

test.for([
  'Failed to insert into current_executions table. Error: pq: value too long for type character varying(255)',
  "Error 1406 (22001): Data too long for column 'workflow_id' at row 1",
])("a database's refusal of an id is not taken for an outage: %s", (details) => {
  const error = refusal(GRPC_STATUS.UNAVAILABLE, details);
  expect(exceededLimitIn(error, DEFAULT_ID_LIMIT)).toEqual({ most: 255, unit: 'characters' });
});
