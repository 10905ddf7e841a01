// What a person waits for, each through its own interface: a job against the same job at a tenth of the size.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { testChromium } from '../../scripts/setup/chromium.js';
import { environmentWithoutSettings } from '../support/program.ts';
import { Project } from '../support/project.ts';
import { post, RISER, type Server, startRiser } from '../support/server.ts';
import { realTemporal } from '../support/temporal.ts';
import { ORDER_SCHEMA, record, recordsEcho } from '../workloads/synthetic.ts';
import { checkAnswer, projectFor } from '../workloads/workload.ts';
import { type Metric, samplesOf, TIME } from './metrics.ts';
import { type Comparison, interleave, type Row } from './row.ts';
import { answersWith, saveDeclared } from './save.ts';
import { projectOf } from './start.ts';

interface Size {
  large: number;
  unit: string;
}

const PLUGINS: Size = { large: 200, unit: 'plugins' };
const PAYLOAD: Size = { large: 90, unit: 'kB' };
const SCHEMA: Size = { large: 1000, unit: 'records' };

interface Visit {
  ms: number;
  bytes: number;
  requests: number;
}

const VISIT_METRICS: Record<string, Metric<Visit>> = {
  time: { unit: 'ms', sample: ({ ms }) => ({ value: ms }) },
  transfer: { unit: 'kB', sample: ({ bytes }) => ({ value: bytes / 1000 }) },
  requests: { unit: 'requests', sample: ({ requests }) => ({ value: requests }) },
};

const projectRow: Row = {
  id: 'waits-project',
  async measure({ rounds }) {
    using large = projectOf(PLUGINS.large);
    using small = projectOf(PLUGINS.large / 10);
    const time = timer(PLUGINS, [large, small], rounds);
    return [
      await time('`riser check --write`, first run', ({ dir }) => {
        for (const made of ['.riser', 'contracts']) rmSync(join(dir, made), { recursive: true, force: true });
        return riser('check', '--write', '--dir', dir);
      }),
      await time('`riser check`', ({ dir }) => riser('check', '--dir', dir)),
      await time('`riser types`', ({ dir }) => riser('types', '--dir', dir)),
    ];
  },
};

const diffRow: Row = {
  id: 'waits-diff',
  async measure({ rounds }) {
    using project = new Project();
    const versionsOf = (records: number): string[] =>
      [ORDER_SCHEMA, { ...ORDER_SCHEMA, required: [] }].map((order, version) => {
        const fields = Object.fromEntries(Array.from({ length: records }, (_, n) => [`order${n}`, order]));
        return project.write(`${records}-${version}.json`, JSON.stringify(record(fields)));
      });
    const time = timer(SCHEMA, sizesOf(SCHEMA).map(versionsOf), rounds);
    return [await time('`riser diff`', (files) => riser('diff', ...files, '--as', 'input'))];
  },
};

const hostRow: Row = {
  id: 'waits-host',
  async measure({ rounds, nodeFlags }) {
    using largeProject = projectOf(PLUGINS.large);
    using smallProject = projectOf(PLUGINS.large / 10);
    await using large = await startRiser(largeProject, { nodeFlags });
    await using small = await startRiser(smallProject, { nodeFlags });
    const time = timer(PLUGINS, [large, small], rounds);
    const lines = [
      await time('`riser ls`', ({ url }) => riser('ls', '--url', url)),
      await time("MCP's `tools/list`", async (server) => assert.ok((await askMcp(server, 'tools/list', {})).tools)),
    ];
    const { chromium } = await import('playwright-core');
    await using browser = await chromium.launch({ executablePath: testChromium(), args: ['--disable-gpu'] });
    const visits = await interleave([large, small], rounds, async ({ url }): Promise<Visit> => {
      await using page = await browser.newPage();
      const ms = await timeOf(async () => {
        await page.goto(url);
        await page.locator('dt:text-is("Plugins") + dd', { hasText: /\d/ }).waitFor();
      });
      const sizes = await page.evaluate<number[]>(
        'performance.getEntries().flatMap((each) => each.transferSize ?? [])',
      );
      return { ms, bytes: sizes.reduce((sum, size) => sum + size, 0), requests: sizes.length };
    });
    for (const [name, metric] of Object.entries(VISIT_METRICS))
      lines.push(lineOf(`The console's first page: ${name}`, PLUGINS, metric, visits));
    return lines;
  },
};

const callRow: Row = {
  id: 'waits-call',
  async measure({ rounds, nodeFlags, temporal: address }) {
    const workloads = sizesOf(PAYLOAD).map((kilobytes) => recordsEcho(kilobytes * 1000));
    using project = projectFor(workloads[0]!);
    await using temporal = await realTemporal(address);
    await using server = await startRiser(project, { queue: temporal.newQueue(), nodeFlags });
    const time = timer(PAYLOAD, workloads, rounds);
    return [
      await time('`riser call`', async (workload) => {
        const input = JSON.stringify(workload.input);
        checkAnswer(workload, await riser('call', workload.activity, input, '--url', server.url));
      }),
      await time("MCP's `tools/call`", async (workload) => {
        const result = await askMcp(server, 'tools/call', { name: workload.activity, arguments: workload.input });
        checkAnswer(workload, JSON.stringify(result.structuredContent));
      }),
    ];
  },
};

const saveRow: Row = {
  id: 'waits-save',
  async measure({ rounds, nodeFlags }) {
    await using large = await devHost(PLUGINS.large, nodeFlags);
    await using small = await devHost(PLUGINS.large / 10, nodeFlags);
    const saves = await interleave([large, small], rounds, (host) => host.save());
    return (['live', 'typed'] as const).map((until) => {
      const work = `A save under \`riser dev\`, until ${until === 'live' ? 'it is live' : 'its types are written'}`;
      return lineOf(work, PLUGINS, { unit: 'ms', sample: (save) => ({ value: save[until] }) }, saves);
    });
  },
};

export const WAIT_ROWS = [projectRow, diffRow, hostRow, callRow, saveRow];

async function devHost(plugins: number, nodeFlags: string[]) {
  const project = projectOf(plugins - 1);
  let version = 0;
  saveDeclared(project, version);
  const server = await startRiser(project, { command: 'dev', nodeFlags });
  await server.program.logged('types written');
  return {
    async save(): Promise<{ live: number; typed: number }> {
      const typed = timeOf(() => server.program.next('types written'));
      saveDeclared(project, ++version);
      return { live: await timeOf(() => answersWith(server, `"v${version}"`)), typed: await typed };
    },
    async [Symbol.asyncDispose](): Promise<void> {
      await server[Symbol.asyncDispose]();
      project[Symbol.dispose]();
    },
  };
}

function sizesOf({ large }: Size): number[] {
  return [large, large / 10];
}

/** `subjects` are the large one and the small one. */
function timer<Subject>(size: Size, subjects: Subject[], rounds: number) {
  return async (work: string, job: (subject: Subject) => Promise<unknown>): Promise<Comparison> =>
    lineOf(work, size, TIME, await interleave(subjects, rounds, (subject) => timeOf(() => job(subject))));
}

/** No wait may grow faster than its job. */
function lineOf<Result>(work: string, size: Size, metric: Metric<Result>, [large, small]: Result[][]): Comparison {
  return {
    work: `${work}, ${size.large} ${size.unit}`,
    against: `${size.large / 10} ${size.unit}`,
    goal: { kind: 'at most', must: 10 },
    ...samplesOf(metric, large, small),
  };
}

async function timeOf(job: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await job();
  return performance.now() - startedAt;
}

/** Rejects unless the command succeeds. */
async function riser(...words: string[]): Promise<string> {
  const options = { env: environmentWithoutSettings(), maxBuffer: Infinity };
  return (await promisify(execFile)(process.execPath, [RISER, ...words], options)).stdout;
}

async function askMcp({ url }: Server, method: string, params: object): Promise<Record<string, unknown>> {
  const request = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  const { text } = await post(`${url}/mcp`, request, { accept: 'application/json, text/event-stream' });
  // The answer is JSON, or one event that holds it.
  const { result } = JSON.parse(text.slice(text.indexOf('{')));
  return result ?? assert.fail(`MCP answered ${text}`);
}
