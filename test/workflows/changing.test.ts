import { describe, expect, test, type TestContext } from 'vitest';
import type { Files } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';
import { Service, workflowPlugin } from './support.ts';

const GO = `const go = () => new Promise((resolve) => wf.setHandler(wf.defineSignal('go'), resolve));`;
const GO_OR_TIMER = `Promise.race([go(), wf.sleep('1 hour')])`;

async function serviceWith({ onTestFinished }: TestContext, files: Files) {
  const service = new Service(files);
  onTestFinished(() => service.close());
  await service.start();
  return service;
}

const waiting = (body: string, workflow: Json = {}) =>
  workflowPlugin('waits', `${GO}\nexport async function Waits(input) { ${body} }`, { workflows: { Waits: workflow } });

const messagesOf = (plugins: Json[]) => plugins.flatMap(({ problems }) => problems.map(({ message }: Json) => message));

describe.concurrent('changing workflow code', () => {
  test('swaps the worker while runs start, and loses none', async (context) => {
    const version = (number: number) => waiting(`await wf.sleep(1); return { version: ${number} };`);
    const service = await serviceWith(context, version(1));
    service.project.write(version(2));
    let isReloading = true;
    const reloaded = service.host.reload().finally(() => (isReloading = false));
    const versions: number[] = [];
    do versions.push((await service.run('Waits')).version);
    while (isReloading);

    expect(await reloaded).toMatchObject([{ status: 'loaded' }]);
    expect(versions.filter((each) => each !== 1 && each !== 2)).toEqual([]);
    expect(await service.run('Waits')).toEqual({ version: 2 });
  });

  test('is refused if it would strand an open run, on a reload and at a start, and passes behind patched()', async (context) => {
    const service = await serviceWith(context, waiting(`await ${GO_OR_TIMER}; return { version: 1 };`));
    const id = await service.open('Waits', 'open');

    service.project.write(waiting(`await go(); return { version: 2 };`));
    const plugins = await service.host.reload();
    expect(plugins).toMatchObject([{ status: 'stale' }]);
    expect(messagesOf(plugins)).toEqual([expect.stringContaining(`would strand the open run ${id} of Waits`)]);
    await expect(service.start({ args: ['--strict'] })).rejects.toThrow('would strand the open run');

    service.project.write(waiting(`await (wf.patched('no-timer') ? go() : ${GO_OR_TIMER}); return { version: 3 };`));
    expect(await service.host.reload()).toMatchObject([{ status: 'loaded' }]);
    await service.client.runs.signal(id, 'go');
    expect(await service.client.runs.result(id)).toEqual({ version: 3 });
    const outcomes = (await service.client.audit.list({ action: 'host.reload' })).records.map(({ outcome }) => outcome);
    expect(outcomes).toEqual(['succeeded', 'partial']);
  });

  test('leaves an open run the input that it began with when the contract grows', async (context) => {
    const version = (properties: Json) =>
      waiting(`if (input.gift) await wf.sleep(1); await go(); return input;`, {
        input: { type: 'object', properties },
      });
    const service = await serviceWith(context, version({ item: { type: 'string' } }));
    const id = await service.open('Waits', 'before', { item: 'tea', gift: true });

    service.project.write(
      version({ item: { type: 'string' }, gift: { type: 'boolean' }, count: { type: 'integer', default: 1 } }),
    );
    expect(await service.host.reload()).toMatchObject([{ status: 'loaded' }]);
    const later = await service.open('Waits', 'after', { item: 'tea', gift: true });
    await Promise.all([id, later].map((each) => service.client.runs.signal(each, 'go')));
    expect(await service.client.runs.result(id)).toEqual({ item: 'tea' });
    expect(await service.client.runs.result(later)).toEqual({ item: 'tea', gift: true, count: 1 });
  });

  test('names the schedules and open runs of a workflow that is removed', async (context) => {
    const { expect } = context;
    const service = await serviceWith(context, waiting(`await go();`));
    const id = await service.open('Waits', 'open');
    await service.client.schedules.create('yearly', { workflow: 'Waits', cron: ['@yearly'], paused: true });
    await expect
      .poll(() => service.client.workflows.get('Waits'), { interval: 200 })
      .toMatchObject({ schedules: ['yearly'], openRuns: [id] });

    service.project.write(workflowPlugin('waits', `export const other = async () => {};`));
    const uses = `the schedule yearly and the open run ${id}`;
    expect(messagesOf(await service.host.reload())).toEqual([
      `The workflow Waits is removed, but is still used by ${uses}`,
    ]);

    service.project.remove('plugins/waits');
    await service.host.reload();
    await service.host.logged(`the workflow Waits is gone, and leaves behind ${uses}`);
  });

  test("puts a hook's contract under the gate with its roles reversed, and keeps a name's kind", async () => {
    const project = new Service({}).project;
    const check = async (descriptor: Json, ...flags: string[]) => {
      project.write(workflowPlugin('gated', `export const Work = async () => {};`, descriptor));
      const { plugins } = (await riser(['check', '--json', '--dir', project.dir, ...flags])).json();
      return messagesOf(plugins).filter((message) => !message.includes('is not recorded'));
    };
    const needs = (...required: string[]) => ({
      type: 'object',
      required,
      properties: { a: { type: 'string' }, b: { type: 'string' } },
    });
    const declaring = (hook: Json, work: Json = {}) => ({
      workflows: { Work: work },
      hooks: { Ask: { input: needs('a'), output: needs('a'), ...hook } },
    });

    expect(await check(declaring({}), '--write')).toEqual([]);
    expect(await check(declaring({ input: needs('a', 'b'), output: needs() }, { expose: 'activity' }))).toEqual([]);
    expect((await check(declaring({ input: needs(), output: needs('a', 'b') }))).join()).toMatch(/Ask.*\/a.*\/b/s);
    expect((await check({ hooks: { ...declaring({}).hooks, Work: {} } })).join()).toContain('Work');
    project.remove();
  });
});
