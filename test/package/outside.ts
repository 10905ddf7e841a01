// Runs commands as a user would: outside the checkout, in a shell that this test run has not touched.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readFileSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Client, Connection } from '@temporalio/client';
import { expect, onTestFinished } from 'vitest';
import { commandLineOf } from '../../src/cli/local-temporal/dev-server.ts';
import { project } from '../support/project.ts';
import { temporalCli } from '../support/temporal.ts';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

/** Installing takes minutes on a slow machine with a cold npm cache. */
export const INSTALL_LIMIT_MS = 600_000;

const NOT_IN_A_CLONE = new Set(['.git', '.riser', 'dist', 'node_modules']);
const SET_BY_THIS_RUN =
  /^(RISER_|TEMPORAL_|OTEL_|VITEST|NODE_ENV|INIT_CWD|npm_(package|lifecycle|command|config_local_prefix))/;

function userEnvironment() {
  // Throws when no CLI is installed, before `riser dev` could download one.
  temporalCli();
  const inherited = Object.entries(process.env).filter(([name]) => !SET_BY_THIS_RUN.test(name));
  const path = (process.env.PATH ?? '').split(delimiter).filter((folder) => !folder.includes('node_modules'));
  const quietNpm = {
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_update_notifier: 'false',
  };
  return { ...Object.fromEntries(inherited), ...quietNpm, PATH: path.join(delimiter) };
}

/** The command's standard output. It must succeed. */
export async function run(cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env: userEnvironment() });
  return stdout;
}

/** The working tree as a fresh clone of it would be: nothing installed and nothing built. */
export function freshCopy() {
  const { dir } = project();
  cpSync(CHECKOUT, dir, { recursive: true, filter: (path) => !NOT_IN_A_CLONE.has(basename(path)) });
  return dir;
}

/** Starts a command that runs `riser dev` in `cwd`, in a process group of its own as a terminal would. */
export async function startDev(cwd: string, program: string, ...args: string[]) {
  const child = spawn(program, args, {
    cwd,
    env: userEnvironment(),
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const closed = once(child, 'close');
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr += chunk));

  async function pressCtrlC() {
    if (child.exitCode === null && child.signalCode === null) process.kill(-Number(child.pid), 'SIGINT');
    await closed;
  }
  onTestFinished(pressCtrlC);

  const { url, pid } = await new Promise((resolve, reject) => {
    let listening;
    createInterface(child.stdout).on('line', (line) => {
      const entry = line.startsWith('{') ? JSON.parse(line) : {};
      if (entry.msg === 'listening') listening = entry;
      if (entry.msg === 'ready') resolve(listening);
    });
    child.once('close', () => reject(new Error(`It ended before it was ready:\n${stderr}`)));
  });
  const temporal = JSON.parse(readFileSync(join(cwd, '.riser/temporal.json'), 'utf8'));

  return {
    url,
    /** Asks the local Temporal itself, which knows of an activity only if the call went through it. */
    async expectRanThroughTemporal(activityType: string) {
      const connection = await Connection.connect({ address: `127.0.0.1:${temporal.port}` });
      const query = `ActivityType = '${activityType}' AND ExecutionStatus = 'Completed'`;
      const completed = async () => (await new Client({ connection }).activity.count(query)).count;
      await expect.poll(completed, { interval: 250 }).toBe(1);
      await connection.close();
    },
    async expectCtrlCToEndEverything() {
      await pressCtrlC();
      expect([pid, temporal.pid].map(commandLineOf)).toEqual(['', '']);
    },
  };
}
