import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Contract } from '../../src/schema/contract.ts';
import { project, taking, text } from './support/project.ts';

async function startHost(dir: string) {
  const host = fork(join(import.meta.dirname, 'support/recording-host.ts'), [dir], { execArgv: ['--import', 'tsx'] });
  onTestFinished(() => void host.kill('SIGKILL'));
  await once(host, 'message');
  return host;
}

/** Every host reads the empty history before any of them writes, so they all set out to record revision 1. */
async function race(dir: string, candidates: Record<string, Contract>[]) {
  const hosts = await Promise.all(candidates.map(() => startHost(dir)));
  const answers = hosts.map(async (host) => (await once(host, 'message'))[0]);
  hosts.forEach((host, index) => host.send(candidates[index]!));
  return Promise.all(answers);
}

function activities(count: number, contract: Contract) {
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`Step${index}`, contract]));
}

describe('hosts that start at once', { timeout: 60_000 }, () => {
  it('record each contract exactly once', async () => {
    const { dir, history } = project();
    const contracts = activities(30, taking({ to: text }));
    const answers = await race(dir, [contracts, contracts, contracts]);

    const revisions = Object.fromEntries(Object.keys(contracts).map((name) => [name, 1]));
    for (const answer of answers) expect(answer).toEqual({ problems: [], revisions });
    for (const name of Object.keys(contracts)) expect(readdirSync(join(dir, name))).toEqual(['0001.json']);
    expect(history().damage()).toEqual([]);
  });

  it('cannot both serve contracts that break each other', async () => {
    const { dir, history } = project();
    const versions = [taking({ to: text }), taking({ to: { type: 'integer' } })];
    const answers = await race(
      dir,
      versions.map((contract) => activities(10, contract)),
    );

    const winners = versions.filter((_, index) => answers[index].problems.length === 0);
    expect(winners).toHaveLength(1);
    const recorded = history();
    expect(recorded.activities()).toHaveLength(10);
    for (const name of recorded.activities()) {
      expect(recorded.revisionsOf(name).map(({ contract }) => contract)).toEqual(winners);
    }
  });

  it('are not held up by one that was killed while recording', async () => {
    const { dir, load, history } = project();
    const contracts = activities(200, taking({ to: text }));
    mkdirSync(join(dir, 'Step3'), { recursive: true });
    const host = await startHost(dir);
    const watcher = watch(join(dir, 'Step3'), () => host.kill('SIGKILL'));
    onTestFinished(() => watcher.close());
    host.send(contracts);
    await once(host, 'exit');

    expect(history().damage()).toEqual([]);
    expect((await load(contracts)).refusal).toBe('');
    expect(history().activitiesOf('mail')).toHaveLength(200);
  });
});
