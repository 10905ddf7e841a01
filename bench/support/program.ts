import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { EventEmitter, on, once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { endProcess, endWithThisProcess } from '../../src/cli/local-temporal/dev-server.ts';

const LINES_KEPT = 10;
const WAIT_LIMIT_MS = 120_000;

export type LogRecord = { msg?: string } & Record<string, unknown>;

/** A Node process that logs JSON lines. */
export class Program {
  readonly pid: number;
  readonly startedAt = performance.now();
  /** The latest record with each message. */
  readonly #seen = new Map<string | undefined, LogRecord>();
  readonly #child: ChildProcessByStdio<null, Readable, Readable>;
  readonly #log = new EventEmitter();
  readonly #lastLines: string[] = [];
  readonly #lastWarnings: string[] = [];

  constructor(nodeArguments: string[], env: NodeJS.ProcessEnv = {}, through: string[] = []) {
    const [program = '', ...rest] = [...through, process.execPath, ...nodeArguments];
    this.#child = spawn(program, rest, {
      stdio: ['ignore', 'pipe', 'pipe'],
      env: { ...environmentWithoutSettings(), ...env },
    });
    this.pid = this.#child.pid as number;
    for (const input of [this.#child.stdout, this.#child.stderr]) {
      createInterface({ input }).on('line', (line) => this.#take(line));
    }
    this.#child.once('exit', endWithThisProcess(this));
    this.#child.once('close', () => this.#log.emit('record', undefined));
  }

  isRunning(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** The latest record with this message, or the first to come. */
  async logged(msg: string): Promise<LogRecord> {
    return this.#seen.get(msg) ?? this.next(msg);
  }

  lastOutput(): string {
    return this.#lastLines.join('\n');
  }

  lastWarnings(): string {
    return this.#lastWarnings.join('\n');
  }

  async exited(): Promise<void> {
    if (this.isRunning()) await once(this.#child, 'exit');
  }

  [Symbol.asyncDispose](): Promise<void> {
    return endProcess(this);
  }

  /** The first record with this message from now on. */
  async next(msg: string): Promise<LogRecord> {
    const signal = AbortSignal.timeout(WAIT_LIMIT_MS);
    try {
      for await (const [record] of this.isRunning() ? on(this.#log, 'record', { signal }) : []) {
        if (record === undefined) break;
        if (record.msg === msg) return record;
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    throw new Error(`\`${this.#child.spawnargs.join(' ')}\` never logged "${msg}". It said:\n${this.lastOutput()}`);
  }

  #take(line: string): void {
    keep(this.#lastLines, line);
    const record = parseRecord(line);
    if (!record) return;
    if (record.level === 'warn' || record.level === 'error') keep(this.#lastWarnings, line);
    this.#seen.set(record.msg, record);
    this.#log.emit('record', record);
  }
}

function keep(lines: string[], line: string): void {
  if (lines.push(line) > LINES_KEPT) lines.shift();
}

function parseRecord(line: string): LogRecord | undefined {
  try {
    return line.startsWith('{') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** The user's own settings would change what is measured, and could send traffic off this machine. */
export function environmentWithoutSettings(): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !/^(RISER|TEMPORAL|BACKPLANE|OTEL)_/.test(name));
  return { ...Object.fromEntries(kept), TEMPORAL_CONFIG_FILE: '/nonexistent/temporal.toml' };
}
