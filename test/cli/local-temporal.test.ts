import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { commandLineOf, isServing } from '../../src/cli/local-temporal/dev-server.ts';
import { startLocalTemporal } from '../../src/cli/local-temporal/server.ts';
import { temporalCli } from '../support/temporal.ts';

let stateDir;
beforeEach(() => {
  // Throws when no CLI is installed, before anything below could download one.
  temporalCli();
  stateDir = mkdtempSync(join(tmpdir(), 'riser state '));
  onTestFinished(() => rmSync(stateDir, { recursive: true, force: true }));
});

const started = [];
afterEach(() => Promise.all(started.splice(0).map((temporal) => temporal.stop())));

async function start(options = {}) {
  const temporal = await startLocalTemporal({ stateDir, ...options });
  started.push(temporal);
  return temporal;
}

const serverPid = () => JSON.parse(readFileSync(join(stateDir, 'temporal.json'), 'utf8')).pid;

async function withClient(address, use) {
  const connection = await Connection.connect({ address });
  return use(new Client({ connection })).finally(() => connection.close());
}

/** Another process that starts the server, and prints a line when it is ready. */
async function startOwner() {
  const module = new URL('../../src/cli/local-temporal/server.ts', import.meta.url).href;
  const script = `const { startLocalTemporal } = await import(process.argv[1]);
    console.log((await startLocalTemporal({ stateDir: process.argv[2] })).address);`;
  const owner = spawn(process.execPath, ['--import=tsx', '--input-type=module', '-e', script, module, stateDir]);
  onTestFinished(() => void owner.kill());
  const [line] = await once(owner.stdout, 'data');
  return { owner, address: String(line).trim() };
}

// A server takes seconds to start, so each is put to more than one use.
test('two projects that start at once get a server each, which keeps runs for 30 days and leaves no process', async () => {
  const both = await Promise.all([start(), start({ stateDir: join(stateDir, 'other') })]);
  expect(new Set(both.flatMap(({ address, uiUrl }) => [address, uiUrl])).size).toBe(4);
  expect(await Promise.all(both.map(({ address }) => isServing(address)))).toEqual([true, true]);

  const [first] = both;
  const { config } = await withClient(first.address, (client) =>
    client.workflowService.describeNamespace({ namespace: 'default' }),
  );
  expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(30 * 86_400);
  expect((await fetch(first.uiUrl)).status).toBe(200);
  const pid = serverPid();
  await first.stop();
  expect(commandLineOf(pid)).toBe('');
});

test("borrows a living owner's server, takes over a killed owner's, keeps its data, and ends it on Ctrl-C", async () => {
  const { owner, address } = await startOwner();
  const pid = serverPid();
  const options = { id: 'kept', taskQueue: 'nobody', startToCloseTimeout: '1m' };
  await withClient(address, (client) => client.activity.start('Wait', options));

  const borrowed = await start();
  expect(borrowed.address).toBe(address);
  await borrowed.stop();
  expect(await isServing(address)).toBe(true);

  owner.kill('SIGKILL');
  await once(owner, 'exit');
  const adopted = await start();
  expect([adopted.address, serverPid()]).toEqual([address, pid]);
  await adopted.stop();
  expect(commandLineOf(pid)).toBe('');

  // A stale claim whose process id now belongs to something else.
  writeFileSync(join(stateDir, 'temporal.json'), JSON.stringify({ pid: process.pid, port: 1 }));
  const next = await startOwner();
  const nextPid = serverPid();
  const kept = await withClient(next.address, (client) => client.activity.getHandle('kept').describe());
  expect(kept.activityType).toBe('Wait');

  next.owner.kill('SIGINT');
  expect(await once(next.owner, 'exit')).toEqual([null, 'SIGINT']);
  await expect.poll(() => commandLineOf(nextPid)).toBe('');
});

test("reports the server's own error", async () => {
  const squatter = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void squatter.close());
  await once(squatter, 'listening');
  await expect(start({ port: squatter.address().port })).rejects.toThrow(/stopped while starting.*already in use/s);
});
