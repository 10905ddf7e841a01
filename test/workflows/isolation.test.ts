import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { isRunning } from '../support/processes.ts';
import { plugin } from '../support/project.ts';
import type { HostProcess } from '../support/riser.ts';
import { Service, workflowPlugin } from './support.ts';

const NEIGHBOUR = workflowPlugin(
  'neighbour',
  `export const Quick = async () => ({ fine: true });
   export async function Counts() {
     let count = 0;
     wf.setHandler(wf.defineSignal('add'), () => void count++);
     wf.setHandler(wf.defineQuery('count'), () => count);
     await wf.condition(() => false);
   }`,
  { workflows: { Quick: {}, Counts: {} } },
);

const SPINS = {
  Loops: `await wf.sleep(1); try { for (;;); } catch {}`,
  Chains: `for (;;) await null;`,
  Backtracks: `try { ('a'.repeat(60) + '!').match(/^(a+)+$/i); } catch {}`,
  Evaluates: `new Function('for(;;);')();`,
  // Each turn is a new call into the sandbox, so the SDK's limit never ends it.
  Polls: `for (;;) await wf.condition(() => true);`,
};

const HOARDS = {
  FillsHeap: `for (const all = []; ; ) all.push(new Array(1e5).fill(0.5));`,
  FillsBuffers: `for (const all = []; ; ) all.push(new Uint8Array(1e7).fill(1));`,
};

function pluginOf(name: string, bodies: Record<string, string>, top = '') {
  const code = Object.entries(bodies).map(([workflow, body]) => `export async function ${workflow}() { ${body} }`);
  const workflows = Object.fromEntries(Object.keys(bodies).map((workflow) => [workflow, {}]));
  return workflowPlugin(name, [top, ...code].join('\n'), { workflows });
}

function processes() {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,stat=,args='], { encoding: 'utf8' }).split('\n');
  return lines.flatMap((line) => {
    const [, pid, parent, state, command] = /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)/.exec(line) ?? [];
    return pid && !state.startsWith('Z') ? { pid: Number(pid), parent: Number(parent), command } : [];
  });
}

/** The host's own process is the one that was started, or a child of that one if it is a supervisor. */
function workflowProcessesOf(host: HostProcess) {
  const all = processes();
  const hosts = all.filter(({ pid, parent }) => [pid, parent].includes(host.child.pid!)).map(({ pid }) => pid);
  return all.filter(({ parent, command }) => hosts.includes(parent) && command.includes('workflow-process-main'));
}

const POLL = { interval: 100 };

async function stuckOn(service: Service, id: string) {
  return (await service.client.runs.get(id)).stuckOn?.message;
}

describe('workflow code that never yields', () => {
  const service = new Service({
    ...NEIGHBOUR,
    ...pluginOf('spins', SPINS),
    ...pluginOf('top', { SpinsAtImport: '' }, `while (wf.inWorkflowContext());`),
  });
  let counter: string;

  beforeAll(async () => {
    await service.start();
    counter = await service.open('Counts', 'counter');
    await service.client.runs.signal(counter, 'add');
  });
  afterAll(() => service.close());

  test.each([...Object.keys(SPINS), 'SpinsAtImport'])('is cut off, and other runs go on: %s', async (workflow) => {
    const { id } = await service.client.workflows.start(workflow, {}, { id: service.id(workflow) });
    const beside = service.run('Quick');
    const message = `${workflow} kept the workflow thread for 5 s without yielding`;
    await service.host.logged((entry) => entry.workflow === workflow && entry.msg.startsWith(message));
    await expect.poll(() => stuckOn(service, id), POLL).toContain('kept the workflow thread for 5 s');
    expect(await beside).toEqual({ fine: true });
    expect(await service.client.runs.query(counter, 'count')).toBe(1);
  });

  test('is held back while Temporal retries it, and so is run only once', async () => {
    const { id } = await service.client.workflows.start('Polls');
    await expect.poll(() => stuckOn(service, id), POLL).toContain('Polls is held back');
    const cutOff = service.host.logs.filter(({ msg }) => msg.includes('kept the workflow thread'));
    expect(cutOff.map(({ workflow }) => workflow)).toEqual([...Object.keys(SPINS), 'SpinsAtImport']);
  });

  test('leaves no failure in a run that was idle, and no process behind', async () => {
    const { history } = await service.client.runs.get(counter);
    expect(history.map(({ type }) => type)).not.toContain('WorkflowTaskFailed');
    await expect.poll(() => workflowProcessesOf(service.host), POLL).toHaveLength(1);
  });

  test('goes on once a reload mends it', async () => {
    service.project.write(pluginOf('spins', Object.fromEntries(Object.keys(SPINS).map((name) => [name, '']))));
    await service.host.reload();
    expect(await service.run('Polls')).toEqual({});
  });
});

describe('the workflow process', () => {
  const service = new Service(plugin('plain', `export const Plain = () => ({});`));
  const waits = (body: string) => pluginOf('waits', { Waits: `${body}; await wf.sleep('1 hour');` });

  beforeAll(() => service.start({ env: { NODE_OPTIONS: '--max-old-space-size=256' } }));
  afterAll(() => service.close());

  test('starts with the first plugin that has workflows', async () => {
    expect(workflowProcessesOf(service.host)).toEqual([]);
    service.project.write({ ...NEIGHBOUR, ...waits(''), ...pluginOf('hoards', HOARDS), ...pluginOf('spins', SPINS) });
    await service.host.reload();
    expect(workflowProcessesOf(service.host)).toHaveLength(1);
  });

  test('is started again after a crash, with its open runs', async () => {
    const id = await service.open('Counts', 'counter');
    await service.client.runs.signal(id, 'add');
    expect(await service.client.runs.query(id, 'count')).toBe(1);
    process.kill(workflowProcessesOf(service.host)[0].pid, 'SIGKILL');
    await service.host.logged(/the workflow process was ended by SIGKILL/);
    await service.client.runs.signal(id, 'add');
    await expect.poll(() => service.client.runs.query(id, 'count'), POLL).toBe(2);
  });

  test.each(Object.keys(HOARDS))('survives a workflow that uses up the memory: %s', async (workflow) => {
    const { id } = await service.client.workflows.start(workflow);
    await expect.poll(() => stuckOn(service, id), POLL).toMatch(/ran out of memory|SIGABRT/);
    const isCrash = (entry: { workflow?: string; level: string }) =>
      entry.workflow === workflow && entry.level === 'error';
    await expect.poll(() => service.host.logs.filter(isCrash), POLL).toHaveLength(2);
    expect(await service.run('Quick')).toEqual({ fine: true });
    const later = await service.client.workflows.start(workflow);
    await expect.poll(() => stuckOn(service, later.id), POLL).toContain(`${workflow} is held back`);
  });

  test('is not the one in which a reload replays runs, and code that spins there is refused', async () => {
    const id = await service.open('Waits', 'waits');
    const before = workflowProcessesOf(service.host);
    service.project.write(waits(SPINS.Chains));
    expect((await service.host.reload()).find(({ name }) => name === 'waits')).toMatchObject({
      status: 'stale',
      problems: [{ message: expect.stringContaining(`strand the open run ${id} of Waits: Waits kept the workflow`) }],
    });
    expect(workflowProcessesOf(service.host)).toEqual(before);
    service.project.write(waits(''));
  });

  test('ends with a host that is stopped', async () => {
    const [{ pid }] = workflowProcessesOf(service.host);
    expect(await service.host.stop()).toBe(0);
    expect(isRunning(pid)).toBe(false);
  });

  test('ends with a host that is killed, even while its code spins', async () => {
    const spinner = new Service(pluginOf('spins', { Polls: `await wf.sleep(1); ${SPINS.Polls}` }));
    try {
      const host = await spinner.start();
      const [{ pid, parent }] = workflowProcessesOf(host);
      const { id } = await spinner.client.workflows.start('Polls');
      const started = async () => (await spinner.client.runs.get(id)).history.slice(-3).map(({ type }) => type);
      await expect.poll(started, POLL).toEqual(['TimerFired', 'WorkflowTaskScheduled', 'WorkflowTaskStarted']);
      // A supervisor would kill the host's whole process group, so it is paused.
      host.child.kill('SIGSTOP');
      process.kill(parent, 'SIGKILL');
      await expect.poll(() => isRunning(pid), POLL).toBe(false);
    } finally {
      spinner.host.child.kill('SIGCONT');
      await spinner.close();
    }
  });
});
