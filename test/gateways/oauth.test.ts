import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { readdirSync, readFileSync } from 'node:fs';
import { loadPlugin } from 'riser-host/testing';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { sharedHistory } from '../host/loading/support.ts';
import { project } from '../support/project.ts';
import { type HostProcess, serve } from '../support/riser.ts';
import { temporalAddress } from '../support/temporal.ts';
import { AuthorizationServer } from './authorization-server.ts';

let vendor: AuthorizationServer;

beforeAll(async () => {
  vendor = await AuthorizationServer.start();
});

afterAll(() => vendor.upstream.close());

const flows = { authorizationCode: { authorizationUrl: '/consent', tokenUrl: '/token', scopes: { read: '' } } };
const paths = { '/me': { post: { operationId: 'me', responses: { 204: { description: '' } } } } };

function documentWith(oauth: object) {
  const rest = { servers: [{ url: vendor.upstream.url }], components: { securitySchemes: { oauth } } };
  return { openapi: '3.1.0', info: { title: '', version: '1' }, paths, security: [{ oauth: ['read'] }], ...rest };
}

function gateway(oauth: object, document: object = documentWith({ type: 'oauth2', flows }), config = {}) {
  const security = { oauth: { clientId: 'riser', ...oauth } };
  return {
    'plugins/api/api.json': document,
    'plugins/api/plugin.yaml': { uses: 'openapi', threads: 2, config: { document: 'api.json', security, ...config } },
  };
}

async function load(...given: Parameters<typeof gateway>) {
  const plugin = await loadPlugin(project(gateway(...given)).path('plugins/api'));
  onTestFinished(() => plugin.close());
  return plugin;
}

/** Holds back the answer to the next refresh, which has been carried out. */
function holdRefresh() {
  let release = () => {};
  const arrived = new Promise<void>((onArrival) => {
    vendor.beforeAnswer = () => {
      vendor.beforeAnswer = () => {};
      onArrival();
      return new Promise<void>((resolve) => (release = resolve));
    };
  });
  return { arrived, release: () => release() };
}

/** A way to Temporal that the test can cut. */
async function temporalProxy() {
  const [host, port] = temporalAddress().split(':');
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    const onward = connect(Number(port), host);
    for (const each of [socket, onward]) sockets.add(each.on('error', () => {}));
    socket.pipe(onward).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cut = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(cut);
  return { address, cut };
}

const statusOf = async (host: HostProcess) => (await host.call('ApiMe')).status;

test('hosts with folders of their own refresh once between them, and store no token in plain text', async () => {
  const files = gateway({ clientSecret: 'client-secret', refreshToken: vendor.authorise('shared') });
  const { options, client, clear } = sharedHistory('api');
  const [one, other] = [project(files), project(files)];
  const proxy = await temporalProxy();
  const hosts = await Promise.all([serve(one.dir, options), serve(other.dir, { ...options, temporal: proxy.address })]);

  for (const round of [1, 2]) {
    vendor.expire();
    const statuses = await Promise.all(hosts.flatMap((host) => [1, 2, 3, 4].map(() => statusOf(host))));
    expect([new Set(statuses), vendor.forms.length]).toEqual([new Set([200]), round]);
  }
  expect(vendor.forms[1]).toEqual({ grant_type: 'refresh_token', refresh_token: 'refresh-shared-1' });

  const [file] = readdirSync(one.path('.riser/state')).concat(readdirSync(other.path('.riser/state')));
  const entry = client.workflow.getHandle(`riser-state/${options.service}/${file.split('.')[0]}`);
  onTestFinished(() => entry.terminate().then(clear));
  const [started] = (await entry.fetchHistory()).events!;
  const inTemporal = Buffer.from(started.workflowExecutionStartedEventAttributes!.input!.payloads![0].data!).toString();
  expect(JSON.parse(JSON.parse(inTemporal))).toMatchObject({ format: 1, serial: 2 });
  const logs = JSON.stringify(hosts.map((host) => host.logs));
  expect(inTemporal + one.contentsOf('.riser/state') + other.contentsOf('.riser/state') + logs).not.toMatch(/-shared-/);

  // The other host misses one token, and the one that it then finds has expired too.
  vendor.expire();
  await statusOf(hosts[0]);
  vendor.expire();
  expect([await statusOf(hosts[1]), vendor.forms.length]).toEqual([200, 4]);

  proxy.cut();
  expect(await statusOf(hosts[1])).toBe(200);
  vendor.expire();
  expect((await hosts[1].call('ApiMe', {}, { timeout: '200ms' })).body).toMatchObject({ retryable: true });
  expect([await statusOf(hosts[0]), vendor.forms.length]).toEqual([200, 5]);
});

test('with no Temporal, a token outlasts a cancelled call, a reload and a crash, until the config has another', async () => {
  const refreshToken = vendor.authorise('first');
  const made = project(gateway({ refreshToken }));
  let host = await serve(made.dir);

  const held = holdRefresh();
  const cancel = new AbortController();
  const cancelled = host.call('ApiMe', {}, { signal: cancel.signal }).catch(() => {});
  await held.arrived;
  cancel.abort();
  await cancelled;
  made.write(gateway({ refreshToken }, undefined, { startToClose: '1m' }));
  void host.reload();
  await host.logged(/reloaded/);
  const waiting = statusOf(host);
  held.release();
  expect([await waiting, vendor.forms]).toEqual([
    200,
    [{ grant_type: 'refresh_token', refresh_token: refreshToken, client_id: 'riser' }],
  ]);

  host.child.kill('SIGKILL');
  await host.exited;
  host = await serve(made.dir);
  vendor.expire();
  expect([await statusOf(host), vendor.forms.length]).toEqual([200, 2]);

  vendor.isRevoked = true;
  const { body } = await host.call('ApiMe');
  expect(body).toMatchObject({ retryable: false, detail: expect.stringContaining('(invalid_grant: *** is no good)') });
  expect(body.detail).toContain('put the new token in security.oauth.refreshToken');

  made.write(gateway({ refreshToken: vendor.authorise('second') }));
  await host.reload();
  expect(await statusOf(host)).toBe(200);
  expect(made.contentsOf('.riser/state') + made.contentsOf('contracts') + JSON.stringify(host.logs)).not.toMatch(
    /-(?:first|second)-/,
  );
});

test.each<[string, () => object]>([
  [
    'refreshUrl',
    () => documentWith({ type: 'oauth2', flows: { password: { tokenUrl: '/no', refreshUrl: '/token' } } }),
  ],
  ['discovery', () => documentWith({ type: 'openIdConnect', openIdConnectUrl: `${vendor.upstream.url}/openid` })],
  [
    'OpenAPI 2.0',
    () => ({
      swagger: '2.0',
      host: new URL(vendor.tokenUrl).host,
      schemes: ['http'],
      paths,
      security: [{ oauth: [] }],
      securityDefinitions: { oauth: { type: 'oauth2', flow: 'accessCode', tokenUrl: vendor.tokenUrl } },
    }),
  ],
])('the token endpoint is found by %s, and a refused token is sent once', async (_name, document) => {
  const plugin = await load({ refreshToken: vendor.authorise('found'), scopes: ['a', 'b'] }, document());
  expect(await plugin.call('ApiMe')).toMatchObject({ status: 200 });
  expect(vendor.forms).toMatchObject([{ scope: 'a b' }]);
  vendor.isRevoked = true;
  await expect(plugin.call('ApiMe')).rejects.toThrow('authorise the application again');
  await expect(plugin.call('ApiMe')).rejects.toThrow('authorise the application again');
  expect(vendor.forms).toHaveLength(2);
});

test('a client needs a secret or a refresh token', async () => {
  await expect(load({})).rejects.toThrow('security.oauth needs a "clientSecret" or a "refreshToken"');
});

test('tokens that were stored in format 1 are used', async () => {
  vendor.authorise('kept');
  const name = '9ec84cfdc04242e567e18923d81aad12.json';
  const stored = readFileSync(new URL(`fixtures/stored-tokens-1/${name}`, import.meta.url));
  const made = project({ ...gateway({ refreshToken: 'refresh-long-gone' }), [`.riser/state/${name}`]: stored });
  expect(await statusOf(await serve(made.dir))).toBe(200);
  expect(vendor.forms).toMatchObject([{ refresh_token: 'refresh-kept-0' }]);
});
