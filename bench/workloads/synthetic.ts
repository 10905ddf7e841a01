import { createHash } from 'node:crypto';
import { Compute } from './handlers.ts';
import type { Workload } from './workload.ts';

const STRING = { type: 'string' };
const INTEGER = { type: 'integer' };

export function record(properties: Record<string, object>): object {
  return { type: 'object', required: Object.keys(properties), properties };
}

export function echo(schema: object, value: unknown): Workload {
  return { activity: 'Echo', inputSchema: schema, outputSchema: schema, input: value, output: value };
}

export const ORDER_SCHEMA = record({
  id: { type: 'integer', minimum: 1 },
  customer: { type: 'string', maxLength: 100 },
  email: { type: 'string', format: 'email' },
  status: { enum: ['open', 'paid', 'shipped'] },
  total: { type: 'number', minimum: 0 },
  gift: { type: 'boolean' },
  tags: { type: 'array', items: STRING },
});

export const ORDER_TYPE = `{
  id: number; customer: string; email: string; status: 'open' | 'paid' | 'shipped'; total: number; gift: boolean; tags: string[];
}`;

function order(id: number): { total: number; [field: string]: unknown } {
  return {
    id,
    customer: `Customer ${digest(id).slice(0, 12)}`,
    email: `buyer${id}@example.com`,
    status: ['open', 'paid', 'shipped'][id % 3],
    total: ((id * 7919) % 50_000) / 100,
    gift: id % 2 === 0,
    tags: ['priority', 'wholesale'],
  };
}

/** One flat record of about 150 B. */
export function smallEcho(): Workload {
  return echo(ORDER_SCHEMA, order(1001));
}

/** Many small records: the most parsing and checking for each byte. */
export function recordsEcho(bytes: number): Workload {
  return echo(record({ orders: { type: 'array', items: ORDER_SCHEMA } }), { orders: itemsFilling(bytes, order) });
}

/** An answer that strays from its schema, and what a relay should make of it. */
export interface Strays {
  answer: object;
  relayed: object;
  /** The JSON Pointers of what does not fit. */
  misfits: string[];
}

/**
 * The orders of `recordsEcho` as a real service answers them. Every order has its total as text
 * and an undeclared field; one in ten has a null for a required text, and one in ten lacks a required field.
 */
export function strayingOrders(bytes: number): Strays {
  const misfits: string[] = [];
  const orders = itemsFilling(bytes, order).map((each, index) => {
    const [field, value] = index % 10 === 3 ? ['customer', null] : index % 10 === 7 ? ['gift', undefined] : [];
    if (!field) return each;
    misfits.push(`/orders/${index}/${field}`);
    return { ...each, [field]: value };
  });
  return {
    answer: { orders: orders.map((each) => ({ ...each, total: String(each.total), region: 'eu-west' })) },
    relayed: { orders: orders.map((each) => ({ ...each, region: undefined })) },
    misfits,
  };
}

/** One long string with escapes and accents: almost nothing to check, so it shows the cost of moving bytes. */
export function textEcho(bytes: number): Workload {
  const lines = itemsFilling(bytes, (line) => `Line ${line} of the "café" report, ${digest(line).slice(0, 16)}`);
  return echo(record({ title: STRING, body: STRING }), { title: 'Report', body: lines.join('\n') });
}

/** A long list of fractions, where reading and writing numbers is the work. */
export function numbersEcho(bytes: number): Workload {
  const values = itemsFilling(bytes, (index) => Number(Math.sin(index).toFixed(6)) || 0);
  return echo(record({ values: { type: 'array', items: { type: 'number' } } }), { values });
}

/** Calibrated here, on the fastest of several runs: the one least disturbed by compiling and other programs. */
export function computeFor(ms: number): Workload {
  const trial = { steps: 1_000_000 };
  const times = Array.from({ length: 40 }, () => {
    const start = performance.now();
    Compute(trial);
    return performance.now() - start;
  });
  const input = { steps: Math.round((trial.steps * ms) / Math.min(...times)) };
  const schemas = { inputSchema: record({ steps: INTEGER }), outputSchema: record({ checksum: INTEGER }) };
  return { activity: 'Compute', ...schemas, input, output: Compute(input) };
}

export function waitFor(ms: number): Workload {
  return { ...echo(record({ ms: INTEGER }), { ms }), activity: 'Wait' };
}

function itemsFilling<Item>(bytes: number, make: (position: number) => Item): Item[] {
  const items: Item[] = [];
  for (let size = 0; size < bytes; size += Buffer.byteLength(JSON.stringify(items.at(-1))) + 1) {
    items.push(make(items.length + 1));
  }
  return items;
}

/** Repeatable text that compresses no better than real identifiers do. */
function digest(seed: number): string {
  return createHash('sha1').update(String(seed)).digest('hex');
}
