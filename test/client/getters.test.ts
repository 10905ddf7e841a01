import { startHost } from 'riser-host';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../src/client/index.ts';
import { temporalAddress } from '../support/temporal.ts';
import { Service, workflowPlugin } from '../workflows/support.ts';

class Line {
  readonly #cents = 250;
  get cents() {
    return this.#cents;
  }
  get margin(): number {
    throw new Error('no contract declares this');
  }
}

const line = { type: 'object', properties: { cents: { type: 'integer' } } };
const input = { type: 'object', properties: { lines: { type: 'array', items: line }, next: { $ref: '#' } } };
const CLASS = 'class Line { get cents() { return 250; } }';
const WORKFLOWS = `${CLASS}
export const Echoes = async ({ lines }) => ({ lines });
export const Bills = () => wf.activity('Bill')({ lines: [new Line()] });
export const Asks = () => wf.callHook('Approve', { lines: [new Line()] });`;
const HANDLERS = `${CLASS}
export const Bill = ({ lines }) => ({ lines });
export const Ask = (_input, ctx) => ctx.callHook('Approve', { lines: [new Line()] });`;
const descriptor = {
  activities: { Bill: { input } },
  workflows: { Echoes: { input }, Bills: {}, Asks: {} },
  hooks: { Approve: { input } },
};

const service = new Service(workflowPlugin('till', WORKFLOWS, descriptor, HANDLERS));
const GIVEN = { lines: [new Line()] };
const READ = { lines: [{ cents: 250 }] };

let host: Awaited<ReturnType<typeof startHost>>;
beforeAll(async () => {
  host = await startHost({ dir: service.project.dir, temporal: false, port: 0, logLevel: 'error' });
});
afterAll(async () => {
  await host.stop();
  await service.close();
});

test("a typed client reads the declared getters of an input's instances, and no others", async () => {
  expect(await new Client({ url: host.url }, { Bill: { input } }).call('Bill', GIVEN)).toEqual(READ);
});

test('a typed client refuses a cycle as a bad input', async () => {
  const cycle: Record<string, unknown> = { ...GIVEN };
  cycle.next = cycle;
  const call = new Client({ url: host.url }, { Bill: { input } }).call('Bill', cycle);
  await expect(call).rejects.toMatchObject({ code: 'bad-input' });
});

test('an embedded host reads them', async () => {
  expect(await host.call('Bill', GIVEN)).toEqual(READ);
});

test('the test kit, activity() and callHook() read them', async () => {
  const hooks = { Approve: ({ lines }: typeof READ) => ({ lines }) };
  const till = await loadPlugin(service.project.path('plugins/till'), { hooks, temporal: temporalAddress() });
  onTestFinished(() => till.close());
  const outputs = [till.call('Bill', GIVEN), till.call('Ask'), till.run('Echoes', GIVEN)];
  expect(await Promise.all([...outputs, till.run('Bills'), till.run('Asks')])).toEqual(Array(5).fill(READ));
});
