// The host runs as the child of this small process, which starts it again after any end that nobody asked for.
//
// A thread can abort its whole process, by a native fault or one allocation past its heap limit. After such an end, the
// plugins that were running calls are moved to processes of their own: the retry of the fatal call then cannot bring the
// host down a second time. A kill, or a failure of the host's own, is no evidence against any plugin.
import { type ChildProcess, fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { backoffMs } from '../../common/backoff.ts';
import { DEFAULT_DRAIN_MS } from '../../settings/settings.ts';
import { surviveOutputErrors } from '../../telemetry/output.ts';
import type { StartOptions } from '../host.ts';

/** The bundle of host-process.ts. */
const HOST_PROCESS = fileURLToPath(new URL('../../bundled/host/host-process.js', import.meta.url));
const HAS_PROCESS_GROUPS = process.platform !== 'win32';

/** Left to itself, glibc keeps the memory of large payloads for later, in each thread that has had one. */
const ALLOCATOR = { MALLOC_MMAP_THRESHOLD_: String(2 ** 20), MALLOC_TRIM_THRESHOLD_: String(2 ** 24) };

/** Past the drain time, a host has this long for its handlers' grace, `teardown` and its last reports. */
const STOP_MARGIN_MS = 12_000;

/** A terminal and npm may each pass on the same Ctrl-C. A later one means "now". */
const REPEAT_SIGNAL_MS = 1000;

/** Crashes within this time count together, for the back-off and for isolation. */
const CRASH_WINDOW_MS = 60_000;
const RESTARTS = { initialMs: 200, maxMs: 5000 };
const MAX_FAILED_STARTS = 5;

/** What native code ends a process with, unlike the signals that another process sends. */
const FAULTS: ReadonlySet<string | null> = new Set(['SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGILL', 'SIGSEGV', 'SIGTRAP']);

/** What the host's process is started with, as JSON in its one argument. Tokens stay in the environment. */
export interface HostArguments {
  readonly options: StartOptions;
  /** The plugins to run in processes of their own, whatever their descriptors say. */
  readonly suspects: readonly string[] | 'all';
  /** How the last host ended, when this one replaces it. */
  readonly afterCrash?: string;
  /** Where it offers its plugins' threads to a debugger. */
  readonly agentUrl?: string;
}

export type ToHost = 'reload' | 'stop';

export type FromHost =
  | { readonly type: 'busy'; readonly plugin: string; readonly isBusy: boolean }
  | { readonly type: 'started'; readonly url: string | undefined }
  /** Whether the main thread's own heap is near its limit. */
  | { readonly type: 'heap'; readonly isFull: boolean }
  | { readonly type: 'ready' | 'stopping' };

/** What a host has last reported of itself. */
interface HostReport {
  state: 'starting' | 'started' | 'stopping';
  /** The plugins that are running calls in its threads, once for each busy version. */
  readonly busy: string[];
  isHeapFull: boolean;
}

interface Exit extends HostReport {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

interface Crash {
  readonly at: number;
  /** A native fault with no call running. */
  readonly isUnexplained: boolean;
}

export class Supervisor {
  readonly #onReady: (url: string | undefined) => void;
  #arguments: HostArguments;
  #child: ChildProcess | undefined;
  #url: string | undefined;
  #stopAskedAt: number | undefined;
  #crashes: Crash[] = [];

  constructor(options: StartOptions, onReady: (url: string | undefined) => void = () => {}, agentUrl?: string) {
    this.#arguments = { options, suspects: [], agentUrl };
    this.#onReady = onReady;
  }

  /** Runs a host until it stops or fails to start, and gives the exit status. */
  async run(): Promise<number> {
    process.on('SIGHUP', () => this.#command('reload'));
    process.on('SIGTERM', () => this.#stop());
    process.on('SIGINT', () => this.#stop());
    surviveOutputErrors();
    for (let hasServed = false, failedStarts = 0; ;) {
      const exit = await this.#runHost();
      if (exit.state === 'stopping' || this.#stopAskedAt !== undefined) return exit.code ?? 1;
      hasServed ||= exit.state === 'started';
      failedStarts = exit.state === 'starting' ? failedStarts + 1 : 0;
      // The first host has said why it cannot start, and the user is there to correct it.
      if (!hasServed && exit.code !== null && exit.code <= 128) return exit.code;
      if (failedStarts > MAX_FAILED_STARTS) {
        process.stderr.write(`riser: the host has failed to start ${failedStarts} times in a row; giving up\n`);
        return 1;
      }
      this.#planRestart(exit);
      await sleep(backoffMs(RESTARTS, this.#crashes.length - 1));
      if (this.#stopAskedAt !== undefined) return 0;
    }
  }

  #runHost(): Promise<Exit> {
    // In a process group of its own, the host takes with it whatever its plugins have started.
    const child = fork(HOST_PROCESS, [JSON.stringify(this.#arguments)], {
      env: { ...ALLOCATOR, ...process.env },
      detached: HAS_PROCESS_GROUPS,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    this.#child = child;
    const report: HostReport = { state: 'starting', busy: [], isHeapFull: false };
    child.on('message', (message: FromHost) => this.#receive(report, message));
    // The channel may still hold its last messages when the process ends.
    const disconnected = new Promise((resolve) => child.once('disconnect', resolve));
    return new Promise((resolve, reject) => {
      child.once('error', reject);
      child.once('exit', (code, signal) => {
        this.#kill();
        this.#child = undefined;
        void disconnected.then(() => resolve({ code, signal, ...report }));
      });
    });
  }

  #receive(report: HostReport, message: FromHost): void {
    switch (message.type) {
      case 'started':
        this.#url = message.url;
        if (report.state === 'starting') report.state = 'started';
        return;
      case 'ready':
        return this.#onReady(this.#url);
      case 'stopping':
        report.state = 'stopping';
        return;
      case 'heap':
        report.isHeapFull = message.isFull;
        return;
      case 'busy':
        if (message.isBusy) report.busy.push(message.plugin);
        else report.busy.splice(report.busy.indexOf(message.plugin), 1);
    }
  }

  #planRestart({ code, signal, busy, isHeapFull }: Exit): void {
    const { options, suspects } = this.#arguments;
    // Windows has no signals, and gives a fault a large status.
    const isFault = !isHeapFull && (FAULTS.has(signal) || (code ?? 0) > 128);
    const blamed = isFault ? busy : [];
    const crash = { at: Date.now(), isUnexplained: isFault && busy.length === 0 };
    this.#crashes = [...this.#crashes.filter(({ at }) => crash.at - at < CRASH_WINDOW_MS), crash];
    // With no call running, a plugin's timer or socket may be the cause, and there is no telling whose.
    const isolatesAll = suspects === 'all' || this.#crashes.filter((each) => each.isUnexplained).length > 1;
    const moved = isolatesAll ? 'every plugin' : [...new Set(blamed)].join(', ');
    const cause = `${signal ?? `status ${code}`}${isHeapFull ? ', with its own heap full' : ''}`;
    this.#arguments = {
      ...this.#arguments,
      options: this.#url === undefined ? options : { ...options, port: Number(new URL(this.#url).port || 80) },
      suspects: isolatesAll ? 'all' : [...suspects, ...blamed],
      afterCrash: `the host crashed (${cause}) and was started again${moved && `; moved to process isolation: ${moved}`}`,
    };
  }

  #stop(): void {
    if (this.#stopAskedAt !== undefined) {
      if (Date.now() - this.#stopAskedAt > REPEAT_SIGNAL_MS) this.#kill();
      return;
    }
    this.#stopAskedAt = Date.now();
    this.#command('stop');
    setTimeout(() => this.#kill(), (this.#arguments.options.drainMs ?? DEFAULT_DRAIN_MS) + STOP_MARGIN_MS).unref();
  }

  /** A message waits until the host listens, where a signal would end one that is still starting. */
  #command(command: ToHost): void {
    if (this.#child?.connected) this.#child.send(command, () => {});
  }

  #kill(): void {
    const pid = this.#child?.pid;
    try {
      if (pid !== undefined) process.kill(HAS_PROCESS_GROUPS ? -pid : pid, 'SIGKILL');
    } catch {
      // Nothing is left of it.
    }
  }
}
