// Temporal's sample projects, each adopted as it is, served, and driven by its own client.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { Project } from '../../bench/support/project.ts';
import { startRiser } from '../../bench/support/server.ts';
import { realTemporal } from '../../bench/support/temporal.ts';
import { readEnvFile } from '../../src/cli/env-file.ts';
import { LESS_WORK } from '../../test/support/temporal-server.ts';
import { type Figure, share } from './check.ts';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
/** The samples' queues and some of their ids are fixed, so on a server that others use, the clients' copies get their own. */
const PREFIX = process.env.RISER_TEST_TEMPORAL ? `${randomUUID()}-` : '';
const CLIENTS = /(?:client|start-test-workflow)\.ts$/;
const AT_ONCE = 3;
const COMMAND_MS = 240_000;

interface Sample {
  /** The client's file in `src/`, and its arguments. */
  readonly client?: readonly string[];
  readonly status?: number;
  readonly prints: RegExp;
  /** What its activities log on the host. */
  readonly logs?: readonly string[];
}

/** The first waits 40 s, so the others run meanwhile. */
const SAMPLES: Record<string, Sample> = {
  'activities-cancellation-heartbeating': {
    prints: /threw because Workflow was cancelled/,
    logs: ['Progress', 'Fake progress activity cancelled'],
  },
  mutex: {
    client: ['start-test-workflow.ts', `lock-${randomUUID()}`],
    prints: /Test workflow finished/,
    logs: ['Locked', 'Released lock'],
  },
  'activities-dependency-injection': { prints: /^Hello: Temporal\nHola: Temporal$/m },
  'child-workflows': { prints: /named Alice\n.*named Bob\n.*named Charlie/ },
  'hello-world': { prints: /^Hello, Temporal!$/m },
  'safe-message-handlers': {
    client: ['run-simulation.ts'],
    prints: /^$/,
    logs: ['Starting cluster', 'Shutting down cluster'],
  },
  // Its last step always fails, to show the compensations.
  saga: {
    status: 1,
    prints: /account failed to open[^]*add bank account failed/,
    logs: ['REMOVING CLIENT', 'CLEARING ADDRESSES'],
  },
};

export async function checkSamples(dataFolder: string): Promise<Figure[]> {
  const folder = join(dataFolder, 'temporal-samples');
  const found = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  const names = [...new Set([...Object.keys(SAMPLES), ...found.map(({ name }) => name)])];
  await using temporal = await realTemporal(process.env.RISER_TEST_TEMPORAL, LESS_WORK);
  const client = new Client({ connection: temporal.client.connection });
  const outcomes = await pLimit(AT_ONCE).map(names, (name) =>
    runSample(join(folder, name), SAMPLES[name], temporal.newQueue().address, client).then(
      () => [],
      (error: unknown) => `${name}: ${(error as Error).message}`,
    ),
  );
  const details = outcomes.flat();
  const value = share(names.length - details.length, names.length);
  return [{ name: "Temporal's samples that run under riser adopt", value, met: details.length === 0, details }];
}

async function runSample(source: string, sample: Sample | undefined, address: string, temporal: Client): Promise<void> {
  if (!sample) throw new Error('what its client prints is not known');
  const { client: [file, ...args] = ['client.ts'], status = 0, prints, logs = [] } = sample;
  using project = new Project();
  const texts = textsIn(source);
  for (const [path, text] of texts)
    if (CLIENTS.test(path)) texts.set(path, text.replace(/(?:taskQueue|workflowId): ['`]/g, `$&${PREFIX}`));
  for (const [path, text] of texts) project.write(path, text);
  symlinkSync(join(CHECKOUT, 'node_modules'), join(project.dir, 'node_modules'));

  const adopted = await node([join(CHECKOUT, 'bin/riser.js'), 'adopt', '.'], project.dir, address);
  if (adopted.status !== 0 || !adopted.output.includes('contracts are recorded'))
    throw new Error(`riser adopt said:\n${adopted.output}`);
  const name = `${PREFIX}${(await readEnvFile(project.dir)).RISER_SERVICE}`;
  await using host = await startRiser(project, { queue: { address, name } });
  try {
    const driven = await node(['--import', 'tsx', join('src', file!), ...args], project.dir, address);
    if (driven.status !== status || !prints.test(driven.output))
      throw new Error(
        `its client ended with ${String(driven.status)}:\n${driven.output}\n${host.program.lastOutput()}`,
      );
    for (const message of logs) await host.program.logged(message);
  } finally {
    for await (const run of temporal.workflow.list({ query: `TaskQueue = '${name}' AND ExecutionStatus = 'Running'` }))
      await temporal.workflow
        .getHandle(run.workflowId)
        .terminate()
        .catch(() => {});
  }

  const edited = [...texts].filter(([path, text]) => readFileSync(join(project.dir, path), 'utf8') !== text);
  if (edited.length > 0) throw new Error(`${edited.map(([path]) => path).join(', ')} did not stay the same`);
}

function textsIn(folder: string): Map<string, string> {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const files = entries.map(({ parentPath, name }) => join(parentPath, name));
  return new Map(files.map((file) => [relative(folder, file), readFileSync(file, 'utf8')]));
}

function node(args: readonly string[], cwd: string, address: string): Promise<{ status: unknown; output: string }> {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(?:RISER|TEMPORAL)_/.test(name));
  const env = { ...Object.fromEntries(inherited), TEMPORAL_ADDRESS: address, NODE_NO_WARNINGS: '1' };
  return new Promise((resolve) => {
    execFile(process.execPath, args, { cwd, env, timeout: COMMAND_MS }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, output: stdout + stderr }),
    );
  });
}
