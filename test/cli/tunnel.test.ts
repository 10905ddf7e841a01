// No test runs the real cloudflared. The stand-in prints the lines of its quick_tunnel.go, on stderr as it does.
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { commandLineOf } from '../../src/cli/local-temporal/dev-server.ts';
import { Site } from '../flows/support/site.ts';
import { Project } from '../support/project.ts';
import { HostProcess, riser } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const ADDRESS = 'https://four-plain-test-words.trycloudflare.com';

const STAND_IN = `#!${process.execPath}
const { argv, env, pid } = process;
require('node:fs').writeFileSync(__filename + '.json', JSON.stringify({ args: argv.slice(2), env, pid }));
const say = (text) => console.error('2030-01-31T09:30:00Z INF ' + text);
say('Thank you for trying Cloudflare Tunnel. (https://www.cloudflare.com/website-terms/)');
say('Requesting new quick Tunnel on trycloudflare.com...');
if (env.OFFLINE) {
  console.error('failed to request quick Tunnel: Post "https://api.trycloudflare.com/tunnel": dial tcp: no such host');
  process.exit(1);
}
const title = 'Your quick Tunnel has been created! Visit it at (it may take some time to be reachable):';
const border = '+' + '-'.repeat(title.length + 4) + '+';
[border, '|  ' + title + '  |', '|  ' + '${ADDRESS}'.padEnd(title.length) + '  |', border].forEach(say);
process.on('SIGTERM', () => say('Initiating graceful shutdown due to signal terminated ...'));
process.stderr.on('error', () => {});
setInterval(() => {}, 1000);
`;

function standIn() {
  const project = new Project({ 'bin/cloudflared': STAND_IN });
  onTestFinished(() => project.remove());
  chmodSync(project.path('bin/cloudflared'), 0o755);
  const started = () => JSON.parse(readFileSync(project.path('bin/cloudflared.json'), 'utf8'));
  return { dir: project.dir, env: { PATH: project.path('bin') }, started };
}

const ended = (pid: number) => vi.waitUntil(() => commandLineOf(pid) === '', { timeout: 60_000 });

test('the tunnel leads to the public port alone, gives the host its address, and ends with it', async () => {
  const { env, started } = standIn();
  const site = new Site({ hi: { triggers: { t: { route: { path: 'hi' } } }, steps: {} } }, {}, '');
  onTestFinished(() => site.close());
  const host = await site.start({ command: 'dev', args: ['--tunnel'], env: { ...env, TUNNEL_HELLO_WORLD: 'true' } });

  const { args, pid, env: seen } = started();
  expect(args).toEqual(['tunnel', '--url', host.publicUrl, '--config', expect.any(String), '--no-autoupdate']);
  expect(readFileSync(args[4], 'utf8')).toBe('no-autoupdate: true\n');
  expect(seen).not.toHaveProperty('TUNNEL_HELLO_WORLD');
  expect(JSON.stringify(await site.flow('hi'))).toContain(`${ADDRESS}/connect/local/hi`);
  expect(await host.stop()).toBe(0);
  expect(host.stderr).toMatch(new RegExp(`Public +${ADDRESS}`));
  expect(host.stderr).not.toContain('the tunnel is closed');
  await ended(pid);
});

async function startHost() {
  const { dir, env, started } = standIn();
  const options = { temporal: temporalAddress(), service: uniqueQueue(), args: ['--tunnel'], env, until: 'listening' };
  const host = await HostProcess.start(dir, { command: 'dev', ...options });
  onTestFinished(async () => {
    await host.stop();
  });
  return { host, pid: started().pid };
}

test('the tunnel ends when riser dev is killed', async () => {
  const { host, pid } = await startHost();
  expect(commandLineOf(pid)).toContain('cloudflared');
  host.child.kill('SIGKILL');
  await ended(pid);
});

test('a host whose tunnel ends says so, and goes on', async () => {
  const { host, pid } = await startHost();
  process.kill(pid, 'SIGKILL');
  await vi.waitUntil(() => host.stderr.includes('tunnel is closed: cloudflared has ended with SIGKILL'), 60_000);
  expect((await host.request('/v1/plugins')).status).toBe(200);
});

test('without a tunnel, the host does not start and says why', async () => {
  const { dir, env } = standIn();
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void taken.close());
  await once(taken, 'listening');
  const port = String((taken.address() as AddressInfo).port);
  const cases: [string[], Record<string, string>, RegExp][] = [
    [[], { PATH: dir }, /cloudflared is not on the PATH\. Install it/],
    [[], { OFFLINE: '1' }, /cloudflared has ended with status 1\.[^]*failed to request quick Tunnel/],
    [['--public-port', port], {}, /the public port \d+ is in use/],
    [['--public-port', port, '--port', port], {}, /is another port of the host/],
    [['--public-url', 'https://example.com'], {}, /'--tunnel' cannot be used with/],
    [['--no-temporal'], {}, /serves no routes/],
  ];
  for (const [args, more, cause] of cases) {
    const usual = ['dev', '--tunnel', '--dir', dir, '--port', '0', '--temporal', temporalAddress()];
    const { status, stdout, stderr } = await riser([...usual, ...args], { env: { ...env, ...more } });
    expect(stderr).toMatch(cause);
    expect(stdout).toBe('');
    expect(status).not.toBe(0);
  }
});
