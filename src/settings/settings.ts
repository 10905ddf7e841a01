import { accessSync, constants, existsSync, readFileSync, statSync } from 'node:fs';
import { availableParallelism, tmpdir, totalmem, userInfo } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { PLATFORM_SERVICE, serviceFault } from '../common/temporal-names.ts';
import type { Sealing } from '../envelope/seal.ts';
import {
  type Environment,
  isLoopback,
  isOnPlatform,
  type PlatformOptions,
  type PlatformSettings,
  resolvePlatform,
  withSynonyms,
} from './platform.ts';
import { resolveStore } from './store.ts';

export type LogSetting = 'debug' | 'info' | 'warn' | 'error' | 'silent';

export interface HostOptions extends PlatformOptions {
  /** The project: the folder that holds `plugins/` and `contracts/`. Default: the working folder. */
  dir?: string;
  /** Where state and caches go. Default: `.riser` in the project. */
  stateDir?: string;
  /** Where files, large values and the audit go: a folder, or `s3://bucket/prefix`. Default: `RISER_STORE`, else the state folder. */
  store?: string;
  /** The task queue. Default: `RISER_SERVICE`, else `riser`. */
  service?: string;
  /** Temporal's address, or `false` for none. Default: Temporal's usual variables, else `127.0.0.1:7233`. */
  temporal?: string | false;
  /** Default: Temporal's usual variables, else `default`. */
  namespace?: string;
  /** The address of the operator's port. Default: `127.0.0.1`. Any that is not loopback needs a token. */
  host?: string;
  /** The operator's port: 0 for any free one, `false` for none. Default: 7400. */
  port?: number | false;
  /** The address of the public port, which is open only in a project that has flows. Default: `127.0.0.1`. */
  publicHost?: string;
  /** The public port: 0 for any free one. Default: 7401, or 0 when `port` is. */
  publicPort?: number;
  /** The address at which a proxy or a tunnel offers the public port. */
  publicUrl?: string;
  /** Routes are served below `/connect/<tenant>/`. Default: `local`. */
  tenant?: string;
  /** How long uploaded files and large bodies are kept. Default: 7 days. */
  keepUploadsMs?: number;
  /** The most that those may take together. Default: half of a folder's disk, and no limit in a bucket. */
  uploadQuotaBytes?: number;
  /** How long an event that comes before its wait is kept. Default: 24 hours. */
  keepEventsMs?: number;
  /** The memory that the host's budgets are shares of. Default: its container's limit, else an eighth of the machine's. */
  memoryBytes?: number;
  /** Allows everything on the operator's port. Default: `RISER_TOKEN`. */
  token?: string;
  /** Allows only listing and calling activities. Default: `RISER_CALL_TOKEN`. */
  callToken?: string;
  /** Fail to start if any plugin is refused. */
  strict?: boolean;
  /** Write new contracts to `contracts/`. Default: true. They are checked against it either way. */
  record?: boolean;
  /** How long calls in progress may go on once the host is told to stop. Default: 10 s. */
  drainMs?: number;
  /** How long a thread with no calls stays. Default: 60 s. */
  idleMs?: number;
  /** Default: `RISER_LOG_LEVEL`, else `info`. */
  logLevel?: LogSetting;
  /** The variables that the host and its plugins read. Default: the process's. */
  env?: Environment;
}

type Optional = 'temporal' | 'namespace' | 'publicUrl' | 'token' | 'callToken' | 'uploadQuotaBytes';

/** The options with every default applied and checked. */
export type Settings = Readonly<
  Required<Omit<HostOptions, Optional | 'memoryBytes' | keyof PlatformOptions>> & {
    platform: PlatformSettings;
    budgets: Budgets;
  } & Pick<HostOptions, Optional> & { pluginsDir: string; flowsDir: string; contractsDir: string; cacheDir: string }
>;

export const DEFAULT_DRAIN_MS = 10_000;

const MAX_KEEP_EVENTS_MS = 3650 * 86_400_000;

const LOG_SETTINGS: readonly string[] = ['debug', 'info', 'warn', 'error', 'silent'] satisfies LogSetting[];

const KiB = 1024;
const MiB = 1024 * KiB;
const GiB = 1024 * MiB;

const LIMITS_FILE = '/proc/self/limits';
/** For the connections to Temporal, the event loops of the host's own threads, and files. */
const OWN_DESCRIPTORS = 96;

/** What a whole host may hold at once, as shares of its memory and its file descriptors. docs/operations.md lists them. */
export interface Budgets {
  readonly memoryBytes: number;
  /** Of all plugins together. */
  readonly threads: number;
  readonly startsAtOnce: number;
  /** The bodies and answers of one port, and likewise the inputs of Temporal's tasks. */
  readonly bytesInFlight: number;
  readonly connections: { readonly public: number; readonly operator: number; readonly grpc: number };
  /** The runs that are in memory, or that a caller is held for. */
  readonly runs: number;
  /** The large payloads of the recorded runs that a worker keeps between their tasks. Parsed, they take several times that. */
  readonly cachedRunBytes: number;
  /** The objects and lists in one body, or the fields of a form. Parsed, each takes many times its text. */
  readonly containers: number;
}

export function resolveSettings(options: HostOptions): Settings {
  const env = withSynonyms(options.env ?? process.env);
  const host = options.host ?? '127.0.0.1';
  const dir = resolve(options.dir ?? '.');
  const stateDir = resolve(options.stateDir ?? join(dir, '.riser'));
  const settings: Settings = {
    dir,
    stateDir,
    store: resolveStore(options.store || env.RISER_STORE || stateDir),
    pluginsDir: join(dir, 'plugins'),
    flowsDir: join(dir, 'flows'),
    contractsDir: join(dir, 'contracts'),
    cacheDir: isWritable(stateDir) ? join(stateDir, 'cache') : join(tmpdir(), `riser-cache-${userId()}`),
    service: options.service ?? (env.RISER_SERVICE || 'riser'),
    temporal: options.temporal,
    namespace: options.namespace,
    host,
    port: options.port ?? 7400,
    publicHost: options.publicHost ?? '127.0.0.1',
    publicPort: options.publicPort ?? (options.port === 0 ? 0 : 7401),
    publicUrl: options.publicUrl,
    tenant: options.tenant ?? 'local',
    keepUploadsMs: options.keepUploadsMs ?? 7 * 86_400_000,
    uploadQuotaBytes: options.uploadQuotaBytes,
    keepEventsMs: options.keepEventsMs ?? 86_400_000,
    budgets: budgetsFor(options.memoryBytes),
    token: options.token || env.RISER_TOKEN || undefined,
    callToken: options.callToken || env.RISER_CALL_TOKEN || undefined,
    strict: options.strict ?? false,
    record: options.record ?? true,
    drainMs: options.drainMs ?? DEFAULT_DRAIN_MS,
    idleMs: options.idleMs ?? 60_000,
    logLevel: options.logLevel ?? ((env.RISER_LOG_LEVEL || 'info') as LogSetting),
    platform: resolvePlatform(options, env, host),
    env,
  };
  check(settings);
  checkPublic(settings);
  return settings;
}

function check({ dir, service, host, port, token, logLevel, platform }: Settings): void {
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`There is no project folder at ${dir}. Create one with "riser init".`);
  }
  const fault = serviceFault(service);
  if (fault !== undefined)
    throw new Error(`${JSON.stringify(service.slice(0, 100))} cannot name a service: it ${fault}.`);
  if (isOnPlatform(platform) && !PLATFORM_SERVICE.test(service)) {
    throw new Error(
      `"${service}" cannot name a service of a backplane installation: start with a letter, and use lower-case ` +
        `letters, digits and "-". Any name will do without Consul, a gRPC port and the platform's hooks.`,
    );
  }
  if (port !== false && !isLoopback(host) && token === undefined) {
    throw new Error(`Other machines can reach ${host}, so the operator's port needs a token there. Set RISER_TOKEN.`);
  }
  if (!LOG_SETTINGS.includes(logLevel)) {
    throw new Error(`"${logLevel}" is not a log level. Use one of ${LOG_SETTINGS.join(', ')}.`);
  }
}

function checkPublic({ publicUrl, tenant, keepUploadsMs, keepEventsMs }: Settings): void {
  if (publicUrl !== undefined && !(/^https?:\/\/[^?#]+$/.test(publicUrl) && URL.canParse(publicUrl))) {
    throw new Error(`"${publicUrl}" cannot be the public address, which looks like https://api.example.com.`);
  }
  if (!/^[A-Za-z0-9][\w-]*$/.test(tenant)) {
    throw new Error(`"${tenant}" cannot name a tenant: use letters, digits, "_" and "-".`);
  }
  if (!(keepUploadsMs >= 1000)) throw new Error('Uploads must be kept for at least a second.');
  if (!(keepEventsMs >= 1000 && keepEventsMs <= MAX_KEEP_EVENTS_MS))
    throw new Error('Events must be kept for at least a second, and for at most 3650 days.');
}

/** Whether a folder can be written, or made. */
function isWritable(folder: string): boolean {
  if (!existsSync(folder)) return isWritable(dirname(folder));
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function userId(): string | number {
  return process.getuid?.() ?? userInfo().username;
}

export function budgetsFor(memoryBytes = usableMemory(), descriptors = descriptorLimit()): Budgets {
  const spare = descriptors - OWN_DESCRIPTORS;
  const share = (bytesEach: number, oneDescriptorIn = 0): number =>
    Math.max(4, Math.floor(Math.min(memoryBytes / bytesEach, oneDescriptorIn ? spare / oneDescriptorIn : Infinity)));
  return {
    memoryBytes,
    // A thread has four descriptors.
    threads: share(32 * MiB, 20),
    startsAtOnce: Math.min(Math.max(availableParallelism(), 2), 4),
    bytesInFlight: Math.min(share(16), 256 * MiB),
    connections: { public: share(256 * KiB, 3), operator: share(512 * KiB, 4), grpc: share(4 * MiB, 32) },
    runs: share(128 * KiB),
    cachedRunBytes: Math.min(share(32), 48 * MiB),
    containers: share(KiB),
  };
}

/** A container's limit is the host's own. A machine is shared. */
function usableMemory(): number {
  const limit = process.constrainedMemory() || Infinity;
  return limit < totalmem() ? limit : Math.max(totalmem() / 8, Math.min(totalmem(), GiB));
}

function descriptorLimit(): number {
  const limits = existsSync(LIMITS_FILE) ? readFileSync(LIMITS_FILE, 'utf8') : '';
  return Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity);
}

/** A host's settings for Temporal, as plain data. What they leave out comes from Temporal's own variables and profile. */
export interface TemporalAccess {
  readonly address: string | undefined;
  readonly namespace: string | undefined;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly sealing: Sealing | undefined;
}

export function temporalAccessOf({ temporal, namespace, env, platform }: Settings): TemporalAccess {
  const own = Object.entries(env).filter(([name]) => name.startsWith('TEMPORAL_'));
  return { address: temporal || undefined, namespace, env: Object.fromEntries(own), sealing: platform.sealing };
}
