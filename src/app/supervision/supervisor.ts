// A thread can abort its whole process, by a native fault or one allocation past its heap limit. So the host runs as the
// child of this small process, which starts it again, with the plugins that were running calls moved to processes of
// their own: the retry of the fatal call then cannot bring the host down a second time.
import { type ChildProcess, fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { DEFAULT_DRAIN_MS } from '../../host/settings.ts';
import type { StartOptions } from '../host.ts';
import type { Assignment, FromHost, ToHost } from './protocol.ts';

const HOST_PROCESS = fileURLToPath(new URL('./host-process.js', import.meta.url));
const HAS_PROCESS_GROUPS = process.platform !== 'win32';

/** Past the drain time, a host has this long for its handlers' grace, `teardown` and its last reports. */
const STOP_MARGIN_MS = 12_000;

/** A terminal and npm may each pass on the same Ctrl-C. A later one means "now". */
const REPEAT_SIGNAL_MS = 1000;

/** Crashes this close together are one trouble. */
const CRASH_WINDOW_MS = 60_000;
const MAX_UNEXPLAINED_CRASHES = 5;

interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  /** The plugins that were running calls in its threads. */
  readonly busy: string[];
}

export class Supervisor {
  readonly #onReady: (url: string | undefined) => void;
  #assignment: Assignment;
  #child: ChildProcess | undefined;
  #url: string | undefined;
  #stopAskedAt: number | undefined;
  #unexplainedCrashes: number[] = [];

  constructor(options: StartOptions, onReady: (url: string | undefined) => void = () => {}) {
    this.#assignment = { options, suspects: [] };
    this.#onReady = onReady;
  }

  /** Runs a host until it stops or fails to start, and gives the exit status. */
  async run(): Promise<number> {
    process.on('SIGHUP', () => this.#order('reload'));
    process.on('SIGTERM', () => this.#stop());
    process.on('SIGINT', () => this.#stop());
    for (;;) {
      const exit = await this.#runHost();
      const hasCrashed = exit.signal !== null || (exit.code ?? 0) > 128;
      if (!hasCrashed || this.#stopAskedAt !== undefined) return exit.code ?? 1;
      if (!this.#planRestart(exit)) return 1;
      await sleep(this.#unexplainedCrashes.length * 200);
      if (this.#stopAskedAt !== undefined) return 0;
    }
  }

  #runHost(): Promise<Exit> {
    // In a process group of its own, the host takes with it whatever its plugins have started.
    const child = fork(HOST_PROCESS, [JSON.stringify(this.#assignment)], {
      detached: HAS_PROCESS_GROUPS,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    this.#child = child;
    const busy: string[] = [];
    child.on('message', (message: FromHost) => {
      if (message.type === 'started') this.#url = message.url;
      else if (message.type === 'ready') this.#onReady(this.#url);
      else if (message.isBusy) busy.push(message.plugin);
      else busy.splice(busy.indexOf(message.plugin), 1);
    });
    // The channel may still hold its last messages when the process ends.
    const disconnected = new Promise((resolve) => child.once('disconnect', resolve));
    return new Promise((resolve, reject) => {
      child.once('error', reject);
      child.once('exit', (code, signal) => {
        this.#kill();
        this.#child = undefined;
        void disconnected.then(() => resolve({ code, signal, busy }));
      });
    });
  }

  /** False when restarting has been tried and does not help. */
  #planRestart({ code, signal, busy }: Exit): boolean {
    const { options, suspects } = this.#assignment;
    const now = Date.now();
    this.#unexplainedCrashes = this.#unexplainedCrashes.filter((at) => now - at < CRASH_WINDOW_MS);
    if (busy.length === 0) this.#unexplainedCrashes.push(now);
    if (this.#unexplainedCrashes.length > MAX_UNEXPLAINED_CRASHES) {
      process.stderr.write(
        `riser: the host keeps crashing (${signal ?? code}) with every plugin isolated; giving up\n`,
      );
      return false;
    }
    // With no call running, a plugin's timer or socket may be the cause, and there is no telling whose.
    const isolatesAll = suspects === 'all' || this.#unexplainedCrashes.length > 1;
    const moved = isolatesAll ? 'every plugin' : [...new Set(busy)].join(', ');
    this.#assignment = {
      options: this.#url === undefined ? options : { ...options, port: Number(new URL(this.#url).port || 80) },
      suspects: isolatesAll ? 'all' : [...suspects, ...busy],
      afterCrash: `the host crashed (${signal ?? code}) and was started again${moved && `; moved to process isolation: ${moved}`}`,
    };
    return true;
  }

  #stop(): void {
    if (this.#stopAskedAt !== undefined) {
      if (Date.now() - this.#stopAskedAt > REPEAT_SIGNAL_MS) this.#kill();
      return;
    }
    this.#stopAskedAt = Date.now();
    this.#order('stop');
    setTimeout(() => this.#kill(), (this.#assignment.options.drainMs ?? DEFAULT_DRAIN_MS) + STOP_MARGIN_MS).unref();
  }

  /** A message waits until the host listens, where a signal would end one that is still starting. */
  #order(order: ToHost): void {
    if (this.#child?.connected) this.#child.send(order, () => {});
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
