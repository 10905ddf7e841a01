import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export const LOOPBACK = '127.0.0.1';

const START_LIMIT_MS = 120_000;
const POLL_MS = 100;
const LOG_LINES_SHOWN = 10;

const DYNAMIC_CONFIG = {
  // Durable calls are standalone activities. CLI 1.7 turns these on by itself; an earlier one on PATH may not.
  'activity.enableStandalone': true,
  'history.enableChasm': true,
  'history.enableTransitionHistory': true,
  // Otherwise the server reports to Temporal's version service.
  'frontend.enableServerVersionCheck': false,
};

const SERVICE = Buffer.from('temporal.api.workflowservice.v1.WorkflowService');
const ANSWER_LIMIT_MS = 5000;

// One gRPC frame each: an uncompressed flag, a four-byte length, then the message's only field.
const CHECK_REQUEST = Buffer.from([0, 0, 0, 0, SERVICE.length + 2, 0x0a, SERVICE.length, ...SERVICE]);
const SERVING = Buffer.from([0, 0, 0, 0, 2, 0x08, 1]);

const STOP_GRACE_MS = 10_000;
const EXIT_POLL_MS = 25;
const FATAL_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** The listeners of `endWithThisProcess`, which do not count as handling a signal. */
const signalGuards = new WeakSet<object>();

interface DevServerOptions {
  cli: string;
  port: number;
  /** Takes the server's output. A pipe would break, and end the server, when its reader is killed. */
  logFile: string;
  /** Without one there is no web UI. */
  uiPort?: number;
  /** For Prometheus. Without one the server picks a free port. */
  metricsPort?: number;
  /** Without one the state is in memory. */
  databaseFile?: string;
  dynamicConfig?: Record<string, unknown>;
}

interface RunningProcess {
  pid: number;
  isRunning(): boolean;
}

/** A `temporal server start-dev` process that this process is responsible for ending. */
export class DevServer {
  readonly address: string;
  readonly pid: number;
  readonly #process: RunningProcess;
  readonly #logFile: string;
  readonly #release: () => void;

  constructor(running: RunningProcess, port: number, logFile: string) {
    this.address = `${LOOPBACK}:${port}`;
    this.pid = running.pid;
    this.#process = running;
    this.#logFile = logFile;
    this.#release = endWithThisProcess(running);
  }

  static async spawn(options: DevServerOptions): Promise<DevServer> {
    const output = openSync(options.logFile, 'w');
    // Its own process group keeps Ctrl-C from reaching it: the host needs Temporal while it drains.
    const child = spawn(options.cli, serverArguments(options), {
      stdio: ['ignore', output, output],
      detached: process.platform !== 'win32',
    });
    closeSync(output);
    await once(child, 'spawn');
    const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
    return new DevServer({ pid: child.pid as number, isRunning }, options.port, options.logFile);
  }

  /** Resolves once the server takes calls. Otherwise ends it, and rejects with the end of its log. */
  async ready(): Promise<void> {
    const deadline = Date.now() + START_LIMIT_MS;
    while (!(this.#hasBoundItsPort() && (await isServing(this.address)))) {
      if (!this.#process.isRunning()) return this.#fail('stopped while starting');
      if (Date.now() > deadline) return this.#fail(`was not healthy after ${START_LIMIT_MS / 1000} s`);
      await sleep(POLL_MS);
    }
  }

  async stop(): Promise<void> {
    await endProcess(this.#process);
    this.#release();
  }

  /** Health alone could be the answer of another server that took the port first. */
  #hasBoundItsPort(): boolean {
    return /Server: +\S+:\d+/.test(readFileSync(this.#logFile, 'utf8'));
  }

  async #fail(what: string): Promise<never> {
    await this.stop();
    // After a panic, the reason is above the Go stack trace.
    const [output = ''] = readFileSync(this.#logFile, 'utf8').split(/^goroutine \d+ /m);
    const lastLines = output.trim().split('\n').slice(-LOG_LINES_SHOWN);
    throw new Error(`The local Temporal on ${this.address} ${what}. From ${this.#logFile}:\n${lastLines.join('\n')}`);
  }
}

function serverArguments({ port, uiPort, metricsPort, databaseFile, dynamicConfig }: DevServerOptions): string[] {
  const settings = Object.entries({ ...DYNAMIC_CONFIG, ...dynamicConfig });
  return [
    'server',
    'start-dev',
    `--ip=${LOOPBACK}`,
    `--port=${port}`,
    uiPort === undefined ? '--headless' : `--ui-port=${uiPort}`,
    ...(metricsPort === undefined ? [] : [`--metrics-port=${metricsPort}`]),
    ...(databaseFile === undefined ? [] : [`--db-filename=${databaseFile}`]),
    ...settings.map(([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`),
  ];
}

/** Asks the standard gRPC health service, over bare HTTP/2 so that starting a server loads no Temporal SDK. */
export async function isServing(address: string): Promise<boolean> {
  // A connection error also fails the request, and is handled there.
  const session = connect(`http://${address}`).on('error', () => {});
  try {
    const request = session.request(
      { ':method': 'POST', ':path': '/grpc.health.v1.Health/Check', 'content-type': 'application/grpc' },
      { signal: AbortSignal.timeout(ANSWER_LIMIT_MS) },
    );
    request.end(CHECK_REQUEST);
    return Buffer.concat(await request.toArray()).equals(SERVING);
  } catch {
    return false;
  } finally {
    session.destroy();
  }
}

/** A loopback port that nothing listens on: `preferred` if it is free, else one that the system picks. */
export function freePort(preferred = 0): Promise<number> {
  return tryPort(preferred).catch(() => tryPort(0));
}

export async function isTaken(port: number): Promise<boolean> {
  return (await freePort(port)) !== port;
}

function tryPort(port: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const probe = createServer().once('error', reject);
    probe.listen(port, LOOPBACK, () => {
      const bound = (probe.address() as AddressInfo).port;
      probe.close(() => resolve(bound));
    });
  });
}

/**
 * A process's command line, or '' once it has ended. Process ids are reused, so an id read from a file means
 * something only together with its command line.
 */
export function commandLineOf(pid: number): string {
  try {
    return process.platform === 'linux'
      ? readFileSync(`/proc/${pid}/cmdline`, 'utf8')
      : execFileSync('ps', ['-ww', '-o', 'args=', '-p', String(pid)], { encoding: 'utf8', stdio: 'pipe' });
  } catch {
    return '';
  }
}

/** Asks a process to stop, kills it if it lingers, and resolves once it is gone. */
export async function endProcess(target: RunningProcess): Promise<void> {
  signal(target, 'SIGTERM');
  const killAt = Date.now() + STOP_GRACE_MS;
  while (target.isRunning()) {
    if (Date.now() > killAt) signal(target, 'SIGKILL');
    await sleep(EXIT_POLL_MS);
  }
}

/**
 * Ends `target` if this process exits, or dies of a signal that nothing else here handles, before the returned
 * function is called.
 */
export function endWithThisProcess(target: RunningProcess): () => void {
  const terminate = (): void => signal(target, 'SIGTERM');
  const onSignal = (name: NodeJS.Signals): void => {
    if (process.listeners(name).some((listener) => !signalGuards.has(listener))) return;
    terminate();
    release();
    process.kill(process.pid, name);
  };
  const release = (): void => {
    process.off('exit', terminate);
    for (const name of FATAL_SIGNALS) process.off(name, onSignal);
  };
  signalGuards.add(onSignal);
  process.on('exit', terminate);
  // First in line, so that it still sees a listener that was added with `once`.
  for (const name of FATAL_SIGNALS) process.prependListener(name, onSignal);
  return release;
}

function signal(target: RunningProcess, name: NodeJS.Signals): void {
  try {
    if (target.isRunning()) process.kill(target.pid, name);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}
