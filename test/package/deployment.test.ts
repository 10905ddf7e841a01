import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Connection } from '@temporalio/client';
import { expect, onTestFinished, test } from 'vitest';
import { testProgram } from '../../scripts/setup/test-programs.js';
import { freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { plugin, project } from '../support/project.ts';
import { type Json, riser } from '../support/riser.ts';
import { temporalAddress, temporalCli, uniqueQueue } from '../support/temporal.ts';
import { buildImage } from './image-steps.ts';
import { CHECKOUT, INSTALL_LIMIT_MS, run } from './outside.ts';

const SECRETS = { RISER_TOKEN: 'a', POSTGRES_PASSWORD: 'b', STORE_SECRET: 'c' };

/** Compose checks the file against its specification, and needs no engine for that. */
async function composeConfig(variables: Record<string, string>): Promise<Json> {
  const { dir } = project({ empty: '' });
  const args = ['--env-file', join(dir, 'empty'), 'config', '--format', 'json'];
  const env = { PATH: process.env.PATH, HOME: dir, ...variables };
  return JSON.parse((await promisify(execFile)(testProgram('docker-compose'), args, { cwd: CHECKOUT, env })).stdout);
}

test('the compose file is valid, with pinned images, health checks and ports on loopback', async () => {
  const { services } = await composeConfig(SECRETS);
  const all: Json[] = Object.values(services);
  expect(new Set(all.flatMap(({ ports = [] }) => ports.map((port: Json) => port.host_ip)))).toEqual(
    new Set(['127.0.0.1']),
  );
  for (const { image } of all.filter(({ build }) => !build)) expect(image).toMatch(/(?<!auto-setup):\d+\.\d+/);
  const lasting = all.filter(({ build, restart }) => !build && restart === 'unless-stopped');
  expect(lasting.map(({ healthcheck }) => healthcheck.test[0])).toEqual(['CMD', 'CMD', 'CMD', 'CMD', 'CMD']);
  const { AWS_ACCESS_KEY_ID } = services.store.environment;
  const environment = {
    RISER_STORE: 's3://riser',
    AWS_ENDPOINT_URL: 'http://store:8333',
    AWS_ACCESS_KEY_ID,
    AWS_SECRET_ACCESS_KEY: 'c',
  };
  const hostWith = (source: string) => ({
    read_only: true,
    volumes: [{ source, target: '/riser/state' }],
    environment,
  });
  expect(all.filter(({ build }) => build)).toMatchObject([hostWith('state'), hostWith('state-b')]);
  expect(services.store.environment.AWS_SECRET_ACCESS_KEY).toBe('c');
});

test('the compose file keeps runs for 30 days, in a new namespace and in one that it finds', async () => {
  const { services } = await composeConfig(SECRETS);
  const { entrypoint, command, environment } = services['temporal-namespace'];
  expect(services['host-a'].depends_on['temporal-namespace'].condition).toBe('service_completed_successfully');
  const namespace = uniqueQueue();
  const script = command[0].replaceAll('$$', '$').replace('default', namespace);
  const connection = await Connection.connect({ address: temporalAddress() });
  onTestFinished(() => connection.close());
  const daysKept = async (variables: object) => {
    const PATH = `${dirname(temporalCli())}:${process.env.PATH}`;
    const env = { ...environment, PATH, HOME: project().dir, TEMPORAL_ADDRESS: temporalAddress(), ...variables };
    await promisify(execFile)(entrypoint[0], [...entrypoint.slice(1), script], { env });
    const { config } = await connection.workflowService.describeNamespace({ namespace });
    return Number(config!.workflowExecutionRetentionTtl!.seconds) / 86_400;
  };
  expect(await daysKept({ RETENTION: '24h' })).toBe(1);
  expect(await daysKept({})).toBe(30);
});

test("the image's Node is a long-term release that is still maintained", () => {
  const [, major] = /NODE_IMAGE=node:(\d+)\.\d+\.\d+/.exec(readFileSync(join(CHECKOUT, 'Dockerfile'), 'utf8'))!;
  expect(Number(major)).toBeGreaterThanOrEqual(24);
  expect(Number(major) % 2).toBe(0);
});

test.each(Object.keys(SECRETS))('the compose file has no default for %s', async (name) => {
  await expect(composeConfig({ ...SECRETS, [name]: '' })).rejects.toThrow(`Set ${name}`);
});

test(
  "the image's steps make a host that serves a plugin with a package of its own",
  async () => {
    const own = project({
      ...plugin('own', "import { answer } from 'answers'; export const Answer = () => ({ answer });"),
      'vendor/package.json': { name: 'answers', version: '1.0.0', type: 'module', main: 'index.js' },
      'vendor/index.js': 'export const answer = 42;',
      'plugins/own/package.json': { private: true, dependencies: { answers: 'file:answers-1.0.0.tgz' } },
    });
    await run(own.path('plugins/own'), 'npm', 'pack', own.path('vendor'));
    await run(own.path('plugins/own'), 'npm', 'install');
    expect((await riser(['check', '--write', '--dir', own.dir])).status).toBe(0);
    own.remove('plugins/own/node_modules');

    const image = await buildImage(project().dir, (name, stage) => {
      if (name !== 'project') return;
      for (const part of ['plugins', 'contracts']) cpSync(own.path(part), join(stage.root, part), { recursive: true });
    });
    expect(image.settings.USER).toBe('1000:1000');
    expect(existsSync(image.rooted('/riser/host/node_modules/vitest'))).toBe(false);
    expect(readdirSync(image.rooted('/riser/host/node_modules/@temporalio/core-bridge/releases'))).toHaveLength(1);
    const shipped = readdirSync(image.workdir, { recursive: true });

    const port = await freePort();
    const outside = (word: string) => word.replace('0.0.0.0', '127.0.0.1').replace('7400', String(port));
    const [, ...args] = [...image.command('ENTRYPOINT'), ...image.command('CMD')].map(outside);
    const env = { ...image.env, RISER_TOKEN: 'token', TEMPORAL_ADDRESS: temporalAddress() };
    const flags = ['--port', String(port), '--public-port', '0', '--service', uniqueQueue()];
    const host = spawn(process.execPath, [...args, ...flags], {
      cwd: image.workdir,
      env,
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    const exited = once(host, 'exit');
    onTestFinished(() => void host.kill());

    const [, ...check] = image.command('HEALTHCHECK').map(outside);
    await expect.poll(() => run(image.workdir, 'node', ...check), { interval: 500, timeout: 120_000 }).toBe('');
    const call = ['call', 'Answer', '--url', `http://127.0.0.1:${port}`];
    expect((await riser(call, { env: { RISER_TOKEN: 'token' } })).json()).toEqual({ answer: 42 });
    host.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
    expect(readdirSync(image.workdir, { recursive: true })).toEqual(shipped);
  },
  INSTALL_LIMIT_MS,
);
