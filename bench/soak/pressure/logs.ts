// A log that cannot be written: its disk is full, nobody reads it, or its reader is slow.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../../src/cli/local-temporal/dev-server.ts';
import { Project } from '../../support/project.ts';
import { startRiser } from '../../support/server.ts';
import { processTree } from '../../support/usage.ts';
import { callDirect } from '../calls.ts';
import { steadyPlugin } from '../plugin-sources.ts';
import type { Finding, Scenario } from '../scenario.ts';
import { until } from '../until.ts';
import { capped, Neighbour } from './neighbour.ts';
import { exceeded } from './shop.ts';

const CHATTY = {
  descriptor: { activities: { Chat: {} } },
  code: `export function Chat(_input, { log }) { for (let line = 0; line < 100; line++) log.info('x'.repeat(1000)); }`,
};

export const logs: Scenario = {
  id: 'pressure-logs',
  async run() {
    using project = new Project({ steady: steadyPlugin(), chatty: CHATTY });
    const pipe = join(project.dir, 'log');
    execFileSync('mkfifo', [pipe]);
    const reader = openSync(pipe, constants.O_RDWR | constants.O_NONBLOCK);
    const findings = [
      ...(await chatInto(project, '/dev/full', "The log's disk is full")),
      ...(await chatInto(project, pipe, 'Nobody reads the log')),
    ];
    const reads = setInterval(() => {
      try {
        readSync(reader, Buffer.alloc(4096));
      } catch {
        // It is empty.
      }
    }, 50);
    findings.push(...(await chatInto(project, pipe, "The log's reader is slow").finally(() => clearInterval(reads))));
    closeSync(reader);
    return findings;
  },
};

export const kills: Scenario = {
  id: 'pressure-kills',
  async run() {
    using project = new Project({ steady: steadyPlugin() });
    await using host = await startRiser(project, capped());
    const call = (ms: number): Promise<unknown> => callDirect(host, 'Steady', { id: 1, ms }).catch(() => undefined);
    const times: number[] = [];
    for (let kill = 0; kill < 3; kill++) {
      const running = call(10_000);
      await call(0);
      process.kill(processTree(host.program.pid)[1]!, 'SIGKILL');
      await running;
      times.push(await until('the host is back', async () => (await call(0)) !== undefined));
    }
    const isolation = /"isolation":"(\w+)"/.exec(await (await fetch(`${host.url}/v1/plugins`)).text())?.[1];
    const figure = `it answered again within ${Math.round(Math.max(...times))} ms, from a ${isolation}`;
    return [
      {
        what: 'The host is killed three times during a call',
        figure,
        required: 'no plugin is blamed',
        holds: isolation === 'thread',
      },
    ];
  },
};

async function chatInto(project: Project, output: string, what: string): Promise<Finding[]> {
  await using host = await startRiser(project, { ...capped(1024, `> ${output}`), port: await freePort() });
  await using neighbour = new Neighbour(host);
  await callDirect(host, 'Chat');
  const before = await exceeded(host, 'log');
  await neighbour.during(what, async () => {
    for (let call = 0; call < 100; call++) await callDirect(host, 'Chat');
    const dropped = (await exceeded(host, 'log')) - before;
    assert.ok(dropped > 0, 'no line was counted as dropped');
    return `${dropped.toLocaleString('en-US')} lines were dropped and counted`;
  });
  return neighbour.findings;
}
