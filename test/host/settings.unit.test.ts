import { expect, test } from 'vitest';
import { type HostOptions, resolveSettings, temporalAccessOf } from '../../src/settings/settings.ts';
import { targetOf } from '../../src/temporal/connection.ts';

const KEY = Buffer.alloc(32, 1).toString('base64');

function settingsOf(variables: Record<string, string>, options: HostOptions = {}) {
  const named = Object.entries(variables).map(([name, value]) => [`BACKPLANE_${name}`, value]);
  return resolveSettings({ ...options, env: { ...Object.fromEntries(named), ...options.env } });
}

test('every part is off until it is configured, and an empty variable is unset', () => {
  expect(settingsOf({ CONSUL_ADDR: '', TEMPORAL_ENCRYPTION_KEY: '' }).platform).toEqual({ sendsHooks: false });
});

test('Consul brings the gRPC port, on loopback, and hooks', () => {
  expect(settingsOf({}, { consul: '127.0.0.1:8500' }).platform).toMatchObject({
    consul: { origin: 'http://127.0.0.1:8500', sessionTtlMs: 30_000, registers: true },
    grpc: { host: '127.0.0.1', port: 9400, advertised: '127.0.0.1', secrets: [] },
    sendsHooks: true,
  });
});

test("a pod's address opens the port to it, behind the secret", () => {
  const options = { grpcPort: 1, env: { POD_IP: '192.0.2.1' } };
  expect(() => settingsOf({}, options)).toThrow('Set BACKPLANE_INTERNAL_SECRET');
  expect(settingsOf({ INTERNAL_SECRET: 's' }, options).platform.grpc).toMatchObject({
    host: '0.0.0.0',
    advertised: '192.0.2.1',
  });
});

test("Temporal's own variables come before the platform's", () => {
  const { env } = settingsOf(
    { TEMPORAL_ADDR: 'theirs', TEMPORAL_NS: 'theirs' },
    { env: { TEMPORAL_NAMESPACE: 'usual' } },
  );
  expect(env).toMatchObject({ TEMPORAL_ADDRESS: 'theirs', TEMPORAL_NAMESPACE: 'usual' });
});

test.each<[Record<string, string>, boolean]>([
  [{ TEMPORAL_TLS_ENABLED: 'True' }, true],
  [{ TEMPORAL_TLS_ENABLED: 't' }, true],
  [{ TEMPORAL_TLS_ENABLED: 'false', TEMPORAL_API_KEY: 'key' }, true],
  [{ TEMPORAL_TLS_ENABLED: 'FALSE', MESH_PLATFORM: 'plain' }, false],
])('with %j, TLS to Temporal is %s', (variables, isOn) => {
  const { options } = targetOf(temporalAccessOf(settingsOf(variables)));
  expect(Boolean(options.tls)).toBe(isOn);
});

test.each<[Record<string, string>, string]>([
  [{ TEMPORAL_ENCRYPTION_KEY: 'c2hvcnQ=' }, 'ENCRYPTION_KEY must be base64 of 32 bytes'],
  [{ TEMPORAL_ENCRYPTION_KEY: KEY, TEMPORAL_ENCRYPTION_PREVIOUS: `${KEY},x` }, 'PREVIOUS must be base64'],
  [{ TEMPORAL_ENCRYPTION_PREVIOUS: KEY }, 'ENCRYPTION_KEY must be set'],
  [{ TEMPORAL_REQUIRE_ENCRYPTION: 'true' }, 'ENCRYPTION_KEY must be set'],
  [{ TEMPORAL_REQUIRE_ENCRYPTION: 'yes' }, 'must be true or false'],
  [{ TEMPORAL_ENCRYPTION_VAULT_ADDR: 'vault' }, 'only with a local key'],
  [{ INTERNAL_PORT: '70000' }, 'must be a port'],
  [{ MESH_PLATFORM: 'mtls' }, 'serves no TLS'],
  [{ INTERNAL_PORT: '0', MESH_PLATFORM: 'accept' }, 'serves no TLS'],
  [{ CONFIG_FILE: 'service.yaml' }, 'CONFIG_FILE must be unset'],
  [{ TEMPORAL_TLS_ENABLED: 'on' }, 'TLS_ENABLED must be true or false'],
  [{ TEMPORAL_TLS_INSECURE_SKIP_VERIFY: 'true' }, 'give its CA'],
  [{ TEMPORAL_TLS_CERT: 'pem' }, 'TEMPORAL_TLS_KEY must be set'],
  [{ TEMPORAL_TLS_KEY: 'pem' }, 'TEMPORAL_TLS_CERT must be set'],
  [{ CONSUL_ADDR: 'consul', CONSUL_TLS_CERT: 'pem' }, 'CONSUL_TLS_KEY must be set'],
  [{ CONSUL_ADDR: 'consul', CONSUL_TLS_KEY: 'pem' }, 'CONSUL_TLS_CERT must be set'],
  [{ HOOKS_TRANSPORT: 'direct' }, 'must be auto or temporal'],
  [{ INSTANCE: 'a/b' }, 'without "/"'],
  [{ CONSUL_ADDR: 'ftp://consul' }, 'must look like'],
  [{ CONSUL_ADDR: 'http://consul', CONSUL_TLS_ENABLED: 'true' }, 'TLS is set'],
  [{ CONSUL_ADDR: 'consul', CONSUL_SESSION_TTL: '1s' }, 'from 10s to 24h'],
  [{ CONSUL_ADDR: 'consul', CONSUL_CHECK_INTERVAL: '10' }, 'a time with its unit'],
])('%j is refused', (variables, message) => {
  expect(() => settingsOf(variables)).toThrow(message);
});
