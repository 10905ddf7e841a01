import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { findOnPath } from '../../src/cli/local-temporal/find-cli.ts';
import { Project } from '../support/project.ts';
import { callUrl, post, type Server } from '../support/server.ts';
import { checkAnswer, type Workload } from '../workloads/workload.ts';
import type { Load, LoadResult } from './load.ts';

const SCRIPT = fileURLToPath(new URL('./wrk.lua', import.meta.url));

/** Loads a server, or one address. One answer is checked against the workload, and wrk holds all others to its bytes. */
export async function loadOverHttp(
  server: Server | string,
  workload: Workload<string>,
  load: Load,
): Promise<LoadResult> {
  const wrk = findOnPath('wrk');
  if (!wrk) throw new Error('The direct rows need wrk. On Debian or Ubuntu: sudo apt-get install wrk');

  const url = typeof server === 'string' ? server : callUrl(server, workload.activity);
  const body = JSON.stringify(workload.input);
  const answer = await post(url, body);
  if (answer.status !== 200) throw new Error(`${url} answered ${answer.status}: ${answer.text}`);
  checkAnswer(workload, answer.text);

  using scratch = new Project();
  const files = [scratch.write('body.json', body), scratch.write('answer.json', answer.text)];
  const flags = ['--threads=1', `--connections=${load.callers}`, `--duration=${load.seconds}s`, '--timeout=30s'];
  const { stdout, stderr } = await promisify(execFile)(wrk, [...flags, `--script=${SCRIPT}`, url, '--', ...files]);
  // wrk abandons its last calls. This one waits behind them, so that their work does not fall in the next load.
  await post(url, body);

  const { calls, failed, durationUs, p50Us, p99Us } = JSON.parse(stdout.slice(stdout.lastIndexOf('{')));
  if (failed > 0) throw new Error(`${url}: ${failed} of ${calls} calls failed or were wrong. ${stderr}`);
  return { calls, perSecond: (calls / durationUs) * 1e6, p50Ms: p50Us / 1000, p99Ms: p99Us / 1000 };
}
