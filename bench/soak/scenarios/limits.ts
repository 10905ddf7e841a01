// An activity's limits, as the API that it calls sees them.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type PluginSource, Project } from '../../support/project.ts';
import { figure } from '../../support/report.ts';
import { processTree } from '../../support/usage.ts';
import { reload } from '../calls.ts';
import { CALL_LIMIT_MS, HostPair } from '../host-pair.ts';
import { codeOf } from '../plugin-sources.ts';
import type { UpstreamInput, UpstreamRequest } from '../plugins/upstream.ts';
import type { Scenario } from '../scenario.ts';
import { Tally } from '../tally.ts';
import { until } from '../until.ts';

const BURST = { full: 100, short: 25 };
const CALLS_A_SECOND = 5;
const KEYS = 20;
const CALLS_OF_A_KEY = { full: 10, short: 4 };

/** A burst of durable calls on two hosts, to an API that refuses a sixth call in any second. */
export const throttle: Scenario = {
  id: 'throttle',
  async run({ short, temporal }) {
    const requests: (UpstreamRequest & { at: number })[] = [];
    const accepted: number[] = [];
    await using api = await mockApi((request, response) => {
      const at = performance.now();
      requests.push({ ...request, at });
      if (at - (accepted.at(-CALLS_A_SECOND) ?? -Infinity) < 1000) response.statusCode = 429;
      else accepted.push(at);
      response.end();
    });
    using project = new Project({ upstream: upstream(api.url, { throttle: { calls: CALLS_A_SECOND, per: '1s' } }) });
    await using pair = new HostPair(project, temporal.newQueue());
    await pair.start(0);
    await pair.start(1);

    const tally = new Tally();
    const inputs = Array.from({ length: short ? BURST.short : BURST.full }, (_, id) => ({ id, key: '', ms: 0 }));
    await Promise.all(inputs.map((input) => tally.count(() => call(pair, input).then(() => {}))));

    const refused = requests.length - accepted.length;
    const repeats = requests.filter(({ attempt }) => attempt > 1).length;
    const seconds = (accepted.at(-1)! - accepted[0]!) / 1000;
    const hosts = new Set(requests.map(({ pid }) => pid)).size;
    return [
      {
        what: `A burst of ${inputs.length} durable calls to an API that allows ${CALLS_A_SECOND} in any second`,
        figure: `${refused} answers of 429, in ${figure(seconds)} s from ${hosts} hosts`,
        required: 'none',
        holds: refused === 0,
      },
      {
        what: 'The attempts of those calls',
        figure: `${requests.length}, of which ${repeats} had a number over 1`,
        required: 'one for each call',
        holds: requests.length === inputs.length && repeats === 0,
      },
      tally.finding('Those calls'),
    ];
  },
};

/** One call at a time for each key, while one of two hosts is killed and then both are reloaded. */
export const maxRunning: Scenario = {
  id: 'max-running',
  async run({ short, random, temporal }) {
    const running = new Set<UpstreamRequest>();
    const seen = { requests: 0, overlaps: 0, most: 0, cutOff: 0 };
    await using api = await mockApi((request, response) => {
      if ([...running].some(({ key }) => key === request.key)) seen.overlaps++;
      seen.requests++;
      seen.most = Math.max(seen.most, running.add(request).size);
      const answer = setTimeout(() => running.delete(request) && response.end(), request.ms);
      response.on('close', () => {
        clearTimeout(answer);
        if (running.delete(request)) seen.cutOff++;
      });
    });
    const limited = { maxRunning: { calls: 1, key: '/key' }, startToClose: '10s', retry: { attempts: 5 } };
    using project = new Project({ upstream: upstream(api.url, limited) });
    await using pair = new HostPair(project, temporal.newQueue());
    await pair.start(0);
    await pair.start(1);

    const tally = new Tally();
    const versions = new Set<number>();
    const inputs = Array.from({ length: KEYS * CALLS_OF_A_KEY[short ? 'short' : 'full'] }, (_, id) => ({
      id,
      key: `customer-${id % KEYS}`,
      ms: random.between(500, 2000),
    }));
    const answered = inputs.map((input) => tally.count(async () => void versions.add(await call(pair, input))));

    const victim = processTree(pair.hosts[0]!.program.pid);
    const isBusy = (): boolean => [...running].some(({ pid }) => victim.includes(pid));
    await until(
      'calls on the host that is to die',
      () => seen.requests >= inputs.length / 5 && isBusy(),
      CALL_LIMIT_MS,
    );
    await pair.killAndReplace(0);
    await until('half of the calls', () => seen.requests >= inputs.length / 2 && running.size > 0, CALL_LIMIT_MS);
    project.writePlugin('upstream', upstream(api.url, limited, 1));
    await Promise.all(pair.hosts.map(reload));
    await Promise.all(answered);

    return [
      {
        what: `\`maxRunning: 1\` over ${KEYS} keys, through a \`kill -9\` and a reload`,
        figure: `${seen.overlaps} overlaps in ${seen.requests} attempts; ${seen.cutOff} cut off, at most ${seen.most} keys at once, ${versions.size} versions`,
        required: 'no key has two calls at once',
        holds: seen.overlaps === 0 && seen.most > 1 && versions.size === 2,
      },
      tally.finding('Those calls'),
    ];
  },
};

function upstream(url: string, settings: object, version = 0): PluginSource {
  return {
    descriptor: { config: { url }, activities: { Upstream: settings } },
    code: codeOf('upstream').replace('VERSION = 0', `VERSION = ${version}`),
  };
}

/** Gives the version that answered. */
async function call(pair: HostPair, input: UpstreamInput): Promise<number> {
  const { id, version } = await pair.callDurably<{ id: number; version: number }>('Upstream', input);
  assert.equal(id, input.id);
  return version;
}

async function mockApi(
  answer: (request: UpstreamRequest, response: ServerResponse) => void,
): Promise<{ url: string } & AsyncDisposable> {
  const server = createServer(({ headers }, response) => answer(JSON.parse(String(headers.call)), response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async [Symbol.asyncDispose]() {
      server.closeAllConnections();
      await once(server.close(), 'close');
    },
  };
}
