import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const STOP_GRACE_MS = 10_000;
const POLL_MS = 25;
const FATAL_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** The listeners of `endWithThisProcess`, which do not count as handling a signal. */
const signalGuards = new WeakSet<object>();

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

export interface RunningProcess {
  pid: number;
  isRunning(): boolean;
}

/** Asks a process to stop, kills it if it lingers, and resolves once it is gone. */
export async function endProcess(target: RunningProcess): Promise<void> {
  signal(target, 'SIGTERM');
  const killAt = Date.now() + STOP_GRACE_MS;
  while (target.isRunning()) {
    if (Date.now() > killAt) signal(target, 'SIGKILL');
    await sleep(POLL_MS);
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
