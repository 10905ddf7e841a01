import { once } from 'node:events';
import { connect, createSecureServer, type IncomingHttpHeaders, type ServerHttp2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { afterAll, describe, expect, test } from 'vitest';
import { makeCertificates, SERVER_NAME } from '../support/certificates.ts';
import { plugin, Project } from '../support/project.ts';
import { HostProcess } from '../support/riser.ts';
import { temporalAddress, uniqueQueue } from '../support/temporal.ts';

const folder = new Project(plugin('echo', 'export const Echo = (input) => input;'));
const { ca, server: identity, client, stranger } = makeCertificates(folder);
afterAll(() => folder.remove());

/** Stands before the suite's Temporal as Temporal Cloud's front end does: it ends TLS, and sees each request's headers. */
async function startFront(requestCert: boolean) {
  const seen: IncomingHttpHeaders[] = [];
  const sessions: ServerHttp2Session[] = [];
  const temporal = connect(`http://${temporalAddress()}`);
  const server = createSecureServer({ ...identity, ca, requestCert }).on('session', (each) => sessions.push(each));
  server.on('stream', (incoming, headers) => {
    seen.push(headers);
    const outgoing = temporal.request({ ...headers, ':scheme': 'http' });
    let trailers = {};
    outgoing.on('trailers', (given) => (trailers = given)).on('error', () => incoming.close());
    incoming.on('wantTrailers', () => incoming.sendTrailers(trailers)).on('error', () => {});
    incoming.on('close', () => outgoing.close(8)).pipe(outgoing);
    outgoing.on('response', (answer) => {
      if (incoming.closed || incoming.destroyed) return;
      const endStream = 'grpc-status' in answer;
      incoming.respond(answer, { endStream, waitForTrailers: !endStream });
      if (!endStream) outgoing.pipe(incoming);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    for (const session of [...sessions, temporal]) session.destroy();
    server.close();
  };
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, seen, close };
}

const TRUST = { TEMPORAL_TLS_SERVER_CA_CERT_PATH: folder.path('ca.crt'), TEMPORAL_TLS_SERVER_NAME: SERVER_NAME };
const THEIR_TRUST = { BACKPLANE_TEMPORAL_TLS_CA: ca, BACKPLANE_TEMPORAL_TLS_SERVER_NAME: SERVER_NAME };
const ourPair = (name: string) => ({
  TEMPORAL_TLS_CLIENT_CERT_PATH: folder.path(`${name}.crt`),
  TEMPORAL_TLS_CLIENT_KEY_PATH: folder.path(`${name}.key`),
});

async function withHost(
  mutual: boolean,
  env: Record<string, string>,
  use: (host: HostProcess, seen: IncomingHttpHeaders[]) => Promise<void>,
) {
  const front = await startFront(mutual);
  const host = await HostProcess.start(folder.dir, {
    service: uniqueQueue(),
    temporal: front.address,
    env,
    until: 'listening',
  });
  await use(host, front.seen).finally(() => host.stop().then(front.close));
}

describe.concurrent('Temporal behind TLS', () => {
  test.each([
    ["a client certificate, by Temporal's variables", true, { ...TRUST, ...ourPair('client') }, undefined],
    [
      "a client certificate, by the platform's",
      true,
      { ...THEIR_TRUST, BACKPLANE_TEMPORAL_TLS_CERT: client.cert, BACKPLANE_TEMPORAL_TLS_KEY: client.key },
      undefined,
    ],
    ['an API key', false, { ...THEIR_TRUST, BACKPLANE_TEMPORAL_API_KEY: 'key' }, 'Bearer key'],
  ])('takes the client and the worker with %s', (_, mutual, env, authorization) =>
    withHost(mutual, env, async (host, seen) => {
      await host.logged('ready');
      expect((await host.run('Echo', { a: 1 })).body).toEqual({ a: 1 });
      expect(seen.map((headers) => headers[':path']?.split('/').at(-1))).toEqual(
        expect.arrayContaining(['StartActivityExecution', 'PollActivityTaskQueue']),
      );
      expect(new Set(seen.map((headers) => headers.authorization))).toEqual(new Set([authorization]));
    }),
  );

  test.each([
    [
      'a server that it does not trust',
      false,
      { ...THEIR_TRUST, BACKPLANE_TEMPORAL_TLS_CA: stranger.cert, TEMPORAL_API_KEY: 'key' },
    ],
    ['a server that does not trust it', true, { ...TRUST, ...ourPair('stranger') }],
  ])('a host sends nothing to %s', (_, mutual, env) =>
    withHost(mutual, env, async (host, seen) => {
      await host.logged(/cannot be reached/);
      expect([(await host.request('/healthz/readiness')).status, seen]).toEqual([503, []]);
    }),
  );

  test("the platform's namespace is the one that is asked for", () =>
    withHost(false, { ...THEIR_TRUST, BACKPLANE_TEMPORAL_NS: 'elsewhere' }, async (host) => {
      expect((await host.logged(/answers, but cannot be used/)).msg).toContain('elsewhere');
    }));
});
