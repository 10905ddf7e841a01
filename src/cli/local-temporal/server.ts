import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { commandLineOf, DevServer, freePort, isTaken, LOOPBACK } from './dev-server.ts';
import { findTemporalCli } from './find-cli.ts';

/** For a descriptor's `fairness`. With the second, tasks that were queued without the first are still handed out. */
const FAIRNESS = { 'matching.enableFairness': true, 'matching.enableMigration': true };

const USUAL_PORT = 7233;
const USUAL_UI_PORT = 8233;

/** A repeated webhook or idempotency key is known only while its run is kept, and Temporal's default is one day. */
const RETENTION = '720h';

interface LocalTemporalOptions {
  /** Holds the database, so that runs and schedules outlive a restart. */
  stateDir: string;
  /** By default 7233 when that is free, else any free port. */
  port?: number;
  log?: (message: string) => void;
}

export interface LocalTemporal {
  address: string;
  uiUrl?: string;
  stop(): Promise<void>;
}

interface StateFiles {
  databaseFile: string;
  logFile: string;
  recordFile: string;
}

interface Ports {
  port: number;
  uiPort: number;
}

/** Says which server has the database open, and which process is to stop it. */
interface ServerRecord extends Ports {
  pid: number;
  owner: { pid: number; commandLine: string };
}

/**
 * Starts a persistent Temporal dev server on loopback.
 *
 * Two servers must never open one database. So a server that still has it open is used instead: taken over when its
 * owner is dead, and only borrowed while its owner lives.
 */
export async function startLocalTemporal({ stateDir, port, log }: LocalTemporalOptions): Promise<LocalTemporal> {
  const files = stateFiles(stateDir);
  const record = readRecord(files);
  if (record && holdsDatabase(record.pid, files)) {
    log?.(`Using the local Temporal that already runs on port ${record.port}`);
    return reuse(record, files);
  }

  const cli = await findTemporalCli({ log });
  log?.('Starting a local Temporal');
  const isNew = !existsSync(files.databaseFile);
  const temporal = await launchOnFreePorts(cli, port, files);
  if (isNew) await setRetention(cli, temporal.address);
  return temporal;
}

async function launchOnFreePorts(cli: string, port: number | undefined, files: StateFiles): Promise<LocalTemporal> {
  const ports = { port: port ?? (await freePort(USUAL_PORT)), uiPort: await freePort(USUAL_UI_PORT) };
  try {
    return await launch(cli, ports, files);
  } catch (error) {
    // Another server can take a port between the probe and the bind. The CLI then crashes without saying why.
    const lostPort = port === undefined && (await isTaken(ports.port));
    if (!lostPort && !(await isTaken(ports.uiPort))) throw error;
    return launch(cli, { port: port ?? (await freePort()), uiPort: await freePort() }, files);
  }
}

async function launch(cli: string, ports: Ports, files: StateFiles): Promise<LocalTemporal> {
  return own(await DevServer.spawn({ cli, ...ports, ...files, dynamicConfig: FAIRNESS }), ports, files);
}

async function setRetention(cli: string, address: string): Promise<void> {
  const update = ['operator', 'namespace', 'update', '--namespace=default', `--retention=${RETENTION}`];
  // The user's own Temporal settings are for another server.
  const others = Object.entries(process.env).filter(([name]) => !name.startsWith('TEMPORAL_'));
  const env = { ...Object.fromEntries(others), TEMPORAL_ADDRESS: address, TEMPORAL_CONFIG_FILE: devNull };
  await promisify(execFile)(cli, update, { env });
}

async function reuse(record: ServerRecord, files: StateFiles): Promise<LocalTemporal> {
  const { pid, port, owner } = record;
  if (commandLineOf(owner.pid) === owner.commandLine) return { ...addressesOf(record), stop: async () => {} };
  const orphan = new DevServer({ pid, isRunning: () => holdsDatabase(pid, files) }, port, files.logFile);
  return own(orphan, record, files);
}

async function own(server: DevServer, ports: Ports, files: StateFiles): Promise<LocalTemporal> {
  const owner = { pid: process.pid, commandLine: commandLineOf(process.pid) };
  const record: ServerRecord = { ...ports, pid: server.pid, owner };
  writeFileSync(files.recordFile, JSON.stringify(record));
  await server.ready();
  return {
    ...addressesOf(ports),
    async stop() {
      await server.stop();
      if (readRecord(files)?.pid === server.pid) rmSync(files.recordFile, { force: true });
    },
  };
}

function addressesOf({ port, uiPort }: Ports): Omit<LocalTemporal, 'stop'> {
  return { address: `${LOOPBACK}:${port}`, uiUrl: `http://${LOOPBACK}:${uiPort}` };
}

function stateFiles(stateDir: string): StateFiles {
  mkdirSync(stateDir, { recursive: true });
  const folder = realpathSync(stateDir);
  return {
    databaseFile: join(folder, 'temporal.db'),
    logFile: join(folder, 'temporal.log'),
    recordFile: join(folder, 'temporal.json'),
  };
}

function readRecord(files: StateFiles): ServerRecord | undefined {
  try {
    return JSON.parse(readFileSync(files.recordFile, 'utf8')) as ServerRecord;
  } catch {
    return undefined;
  }
}

function holdsDatabase(pid: number, files: StateFiles): boolean {
  return commandLineOf(pid).includes(files.databaseFile);
}
