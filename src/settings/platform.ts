import { isIP, isIPv6 } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import type { ConnectionOptions } from 'node:tls';
import { parseDuration } from '../common/quantities.ts';
import type { Sealing } from '../envelope/seal.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export interface PlatformOptions {
  /** The direct runtime's port: 0 for any free one. Default: `BACKPLANE_INTERNAL_PORT`; 9400 with Consul; else none. */
  grpcPort?: number;
  /** Its address. Default: every interface if an address off loopback is advertised, else the operator's port's. */
  grpcHost?: string;
  /** The Consul agent to register with. Default: `BACKPLANE_CONSUL_ADDR`, else none. */
  consul?: string;
  /** Refuse payloads that are not sealed. Default: `BACKPLANE_TEMPORAL_REQUIRE_ENCRYPTION`. */
  requireEncryption?: boolean;
}

export interface GrpcSettings {
  readonly host: string;
  readonly port: number;
  /** The address at which others reach the port. */
  readonly advertised: string;
  /** Any of them passes. With none, every caller does. */
  readonly secrets: readonly string[];
}

export interface ConsulSettings {
  readonly origin: string;
  readonly token: string | undefined;
  readonly datacenter: string | undefined;
  readonly tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  readonly tags: readonly string[];
  readonly registers: boolean;
  readonly checkIntervalMs: number;
  readonly checkTimeoutMs: number;
  readonly deregisterAfterMs: number;
  readonly sessionTtlMs: number;
}

/** The parts of the platform that a host takes part in. One that is undefined is off. */
export interface PlatformSettings {
  readonly instance: string | undefined;
  readonly grpc: GrpcSettings | undefined;
  readonly consul: ConsulSettings | undefined;
  readonly sealing: Sealing | undefined;
  /** Whether the hooks that no flow binds go to the platform. */
  readonly sendsHooks: boolean;
}

const DEFAULT_GRPC_PORT = 9400;

const KEY = 'TEMPORAL_ENCRYPTION_KEY';
const PREVIOUS = 'TEMPORAL_ENCRYPTION_PREVIOUS';
const VAULT = 'TEMPORAL_ENCRYPTION_VAULT_ADDR';

export function resolvePlatform(options: PlatformOptions, env: Environment, host: string): PlatformSettings {
  const variables = new Variables(env);
  refuseUnsupported(variables);
  const instance = variables.text('INSTANCE');
  if (instance?.includes('/')) variables.refuse('INSTANCE', 'a name without "/"');
  const consulAddress = options.consul ?? variables.text('CONSUL_ADDR');
  // Consul checks a host's health on this port.
  const port = options.grpcPort ?? variables.port('INTERNAL_PORT') ?? (consulAddress ? DEFAULT_GRPC_PORT : undefined);
  const advertised = variables.text('ADVERTISE') ?? (env.POD_IP || undefined);
  const grpcHost = options.grpcHost ?? hostToReach(advertised) ?? host;
  return {
    instance,
    grpc: port === undefined ? undefined : grpcOf(variables, grpcHost, port, advertised),
    consul: consulAddress ? consulOf(variables, consulAddress) : undefined,
    sealing: sealingOf(variables, options.requireEncryption),
    sendsHooks: variables.choice('HOOKS_TRANSPORT', ['auto', 'temporal']) === 'temporal' || Boolean(consulAddress),
  };
}

/** Whether the platform calls this host or is called by it, and so its rules for names hold. */
export function isOnPlatform({ grpc, consul, sendsHooks }: PlatformSettings): boolean {
  return grpc !== undefined || consul !== undefined || sendsHooks;
}

/** What the platform knows a host by, in Consul and in the calls of hooks. The port tells one machine's hosts apart. */
export function consulIdOf(service: string, { instance }: PlatformSettings, grpcPort = DEFAULT_GRPC_PORT): string {
  return instance ?? `${service}-${hostname()}${grpcPort === DEFAULT_GRPC_PORT ? '' : `-${grpcPort}`}`;
}

/** A setting of security that would have no effect is refused, so that nobody relies on it. */
function refuseUnsupported(variables: Variables): void {
  if ((variables.text('MESH_PLATFORM') ?? 'plain') !== 'plain')
    variables.refuse('MESH_PLATFORM', 'plain: Riser serves no TLS on the gRPC port');
  if (variables.text('CONFIG_FILE'))
    variables.refuse('CONFIG_FILE', 'unset: Riser would not read its keys and secrets, so give them as variables');
  if (variables.text(VAULT)) variables.refuse(VAULT, 'unset: Riser seals only with a local key');
  if (variables.flag('TEMPORAL_TLS_INSECURE_SKIP_VERIFY'))
    variables.refuse(
      'TEMPORAL_TLS_INSECURE_SKIP_VERIFY',
      "false: Riser always checks Temporal's certificate, so give its CA in BACKPLANE_TEMPORAL_TLS_CA",
    );
}

/** With one of the two, a client would connect without a certificate. */
function checkPair(variables: Variables, prefix: string, cert: string | undefined, key: string | undefined): void {
  if (variables.text(`${prefix}_CERT`) && !key) variables.refuse(`${prefix}_KEY`, 'set when its certificate is');
  if (variables.text(`${prefix}_KEY`) && !cert) variables.refuse(`${prefix}_CERT`, 'set when its key is');
}

function hostToReach(advertised: string | undefined): string | undefined {
  if (advertised === undefined || isLoopback(advertised)) return advertised;
  return isIPv6(advertised) ? '::' : '0.0.0.0';
}

function grpcOf(variables: Variables, host: string, port: number, advertised: string | undefined): GrpcSettings {
  const secret = variables.text('INTERNAL_SECRET');
  if (secret === undefined && !isLoopback(host)) {
    throw new Error(
      `Other machines can reach ${host}, so the gRPC port needs a secret. Set BACKPLANE_INTERNAL_SECRET.`,
    );
  }
  const secrets = [secret, variables.text('INTERNAL_SECRET_PREVIOUS')].filter((each) => each !== undefined);
  return { host, port, secrets, advertised: advertised ?? (host === '0.0.0.0' || host === '::' ? ownAddress() : host) };
}

function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.find((each) => each?.family === 'IPv4' && !each.internal)?.address ?? '127.0.0.1';
}

function consulOf(variables: Variables, address: string): ConsulSettings {
  const [ca, cert, key, servername] = ['CA', 'CERT', 'KEY', 'SERVER_NAME'].map((name) =>
    variables.text(`CONSUL_TLS_${name}`),
  );
  checkPair(variables, 'CONSUL_TLS', cert, key);
  const usesTls = variables.flag('CONSUL_TLS_ENABLED') ?? Boolean(ca ?? cert);
  const url = address.includes('://') ? address : `${usesTls ? 'https' : 'http'}://${address}`;
  if (!/^https?:\/\/[^/@]+\/?$/.test(url) || !URL.canParse(url)) {
    throw new Error("Consul's address (--consul or BACKPLANE_CONSUL_ADDR) must look like 127.0.0.1:8500.");
  }
  if (usesTls && url.startsWith('http:')) throw new Error("Consul's address starts with http:, but TLS is set for it.");
  const sessionTtlMs = variables.milliseconds('CONSUL_SESSION_TTL', '30s');
  if (sessionTtlMs < 10_000 || sessionTtlMs > 86_400_000) variables.refuse('CONSUL_SESSION_TTL', 'from 10s to 24h');
  return {
    origin: new URL(url).origin,
    token: variables.text('CONSUL_TOKEN'),
    datacenter: variables.text('CONSUL_DATACENTER'),
    tls: { ca, cert, key, servername, rejectUnauthorized: !variables.flag('CONSUL_TLS_INSECURE_SKIP_VERIFY') },
    tags: variables.list('CONSUL_TAGS'),
    registers: variables.flag('CONSUL_REGISTER') ?? true,
    checkIntervalMs: variables.milliseconds('CONSUL_CHECK_INTERVAL', '10s'),
    checkTimeoutMs: variables.milliseconds('CONSUL_CHECK_TIMEOUT', '5s'),
    deregisterAfterMs: variables.milliseconds('CONSUL_DEREGISTER_AFTER', '1m'),
    sessionTtlMs,
  };
}

/** Whoever asks for encryption that cannot be given is refused, and never served in the clear. */
function sealingOf(variables: Variables, requireEncryption: boolean | undefined): Sealing | undefined {
  const keyOf = (name: string, text: string): Uint8Array =>
    /^[A-Za-z0-9+/]{43}=$/.test(text)
      ? Buffer.from(text, 'base64')
      : variables.refuse(name, 'base64 of 32 bytes, as "openssl rand -base64 32" makes it');

  const isRequired = requireEncryption ?? variables.flag('TEMPORAL_REQUIRE_ENCRYPTION') ?? false;
  const previous = variables.list(PREVIOUS).map((text) => keyOf(PREVIOUS, text));
  const current = variables.text(KEY)?.trim();
  if (current !== undefined) return { keys: [keyOf(KEY, current), ...previous], isRequired };
  if (isRequired || previous.length > 0) variables.refuse(KEY, 'set when encryption is required, or has previous keys');
  return undefined;
}

/** The platform's names for what Temporal and Riser have names of their own. */
const SYNONYMS = {
  TEMPORAL_ADDR: 'TEMPORAL_ADDRESS',
  TEMPORAL_NS: 'TEMPORAL_NAMESPACE',
  TEMPORAL_API_KEY: 'TEMPORAL_API_KEY',
  TEMPORAL_TLS_CA: 'TEMPORAL_TLS_SERVER_CA_CERT_DATA',
  TEMPORAL_TLS_CERT: 'TEMPORAL_TLS_CLIENT_CERT_DATA',
  TEMPORAL_TLS_KEY: 'TEMPORAL_TLS_CLIENT_KEY_DATA',
  TEMPORAL_TLS_SERVER_NAME: 'TEMPORAL_TLS_SERVER_NAME',
  LOG_LEVEL: 'RISER_LOG_LEVEL',
};

/** The variables, with each of the platform's also under its usual name, unless that is set. */
export function withSynonyms(env: Environment): Environment {
  const variables = new Variables(env);
  const added = Object.entries(SYNONYMS)
    .map(([theirs, usual]) => [usual, variables.text(theirs)] as const)
    .concat([['TEMPORAL_TLS', temporalTlsOf(variables)]])
    .filter(([usual, value]) => value && !env[usual]);
  const all = added.length === 0 ? env : { ...env, ...Object.fromEntries(added) };
  const ofClient = (part: string): string | undefined =>
    all[`TEMPORAL_TLS_CLIENT_${part}_DATA`] || all[`TEMPORAL_TLS_CLIENT_${part}_PATH`];
  checkPair(variables, 'TEMPORAL_TLS', ofClient('CERT'), ofClient('KEY'));
  return all;
}

/** Temporal's SDK takes any word but `true` and `1` to turn TLS off. On the platform, an API key always turns it on. */
function temporalTlsOf(variables: Variables): string | undefined {
  const isEnabled = variables.flag('TEMPORAL_TLS_ENABLED');
  return isEnabled === undefined ? undefined : String(isEnabled || variables.text('TEMPORAL_API_KEY') !== undefined);
}

/** Reads the `BACKPLANE_*` variables by the rest of their names. An empty one is unset. */
export class Variables {
  readonly #env: Environment;

  constructor(env: Environment) {
    this.#env = env;
  }

  text(name: string): string | undefined {
    return this.#env[`BACKPLANE_${name}`] || undefined;
  }

  list(name: string): string[] {
    const items = this.text(name)?.split(',') ?? [];
    return items.map((item) => item.trim()).filter(Boolean);
  }

  flag(name: string): boolean | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return /^(?:true|t|1)$/i.test(text) || (/^(?:false|f|0)$/i.test(text) ? false : this.refuse(name, 'true or false'));
  }

  milliseconds(name: string, fallback: string): number {
    return parseDuration(this.text(name) ?? fallback) || this.refuse(name, `a time with its unit, such as ${fallback}`);
  }

  port(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return /^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : this.refuse(name, 'a port, from 0 to 65535');
  }

  /** The first choice is the default. */
  choice(name: string, choices: readonly [string, ...string[]]): string {
    const text = this.text(name) ?? choices[0];
    return choices.includes(text) ? text : this.refuse(name, `${choices.join(' or ')}, which are all that Riser has`);
  }

  /** The value is never quoted, since it may be a secret. */
  refuse(name: string, expected: string): never {
    throw new Error(`BACKPLANE_${name} must be ${expected}.`);
  }
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}
