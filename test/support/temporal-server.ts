import { existsSync, writeFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DevServer, freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { installedTemporalCli } from '../../src/cli/local-temporal/find-cli.ts';

/** The path of the Temporal CLI. Unlike `riser dev`, this never downloads one. */
export function temporalCli(): string {
  const cli = installedTemporalCli();
  if (!cli) throw new Error('No Temporal CLI is installed. `node scripts/with-setup.js` installs one.');
  return cli;
}

/** Spares a server the work that no test needs of it. Benchmarks use a server as it comes. */
export const LESS_WORK = {
  // Every test makes new queues, and the server does a tenth less work when it need not split each in four.
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
  // A queue stays loaded for five minutes after its test, and these are most of what it costs meanwhile.
  'matching.updateAckInterval': '1h',
  'matching.backlogMetricsEmitInterval': '1h',
  // Not 0, which turns it off: server 1.31 then spins, and fills the memory, once a queue is unloaded.
  'matching.ephemeralDataUpdateInterval': '1h',
  'matching.enableMigration': false,
  // Otherwise most of its database reads look for a search attribute or a namespace that has just changed.
  'system.forceSearchAttributesCacheRefreshOnRead': false,
  'system.namespaceCacheRefreshInterval': '30s',
  // Otherwise a run that has just closed is deleted only half a minute later.
  'history.transferProcessorEnsureCloseBeforeDelete': false,
};

export interface PrivateTemporalOptions {
  dynamicConfig?: Record<string, unknown>;
  /** Faster, but a restart forgets everything. */
  inMemory?: boolean;
  metricsPort?: number;
}

export interface PrivateTemporal {
  address: string;
  /** Starts the server, always on the same port and database. */
  start(): Promise<void>;
  stop(): Promise<void>;
  restart(): Promise<void>;
  /** Stops the server and deletes its files. */
  close(): Promise<void>;
}

/** A server of the caller's own that has its address but is not running yet. */
export async function privateTemporal(options: PrivateTemporalOptions = {}): Promise<PrivateTemporal> {
  const folder = await mkdtemp(join(tmpdir(), 'riser-temporal-'));
  const settings = {
    cli: temporalCli(),
    port: await freePort(),
    logFile: join(folder, 'temporal.log'),
    databaseFile: options.inMemory ? undefined : join(folder, 'temporal.db'),
    dynamicConfig: options.dynamicConfig,
    metricsPort: options.metricsPort,
  };
  let server: DevServer | undefined;

  async function start() {
    server = await DevServer.spawn(settings);
    favour(server.pid);
    await server.ready();
  }
  async function stop() {
    await server?.stop();
  }
  return {
    address: `127.0.0.1:${settings.port}`,
    start,
    stop,
    async restart() {
      await stop();
      await start();
    },
    async close() {
      await stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

/**
 * Linux shares the CPU between sessions first, whatever the priority of their processes, and each host has a session of
 * its own. So yield-to-temporal.ts works only if the server's session is favoured too, which takes root.
 */
function favour(pid: number) {
  const group = `/proc/${pid}/autogroup`;
  if (process.getuid?.() !== 0 || !existsSync(group)) return;
  try {
    writeFileSync(group, '-10');
  } catch {
    // A container's root may lack the right.
  }
}

export async function startPrivateTemporal(options?: PrivateTemporalOptions): Promise<PrivateTemporal> {
  const temporal = await privateTemporal(options);
  await temporal.start();
  return temporal;
}
