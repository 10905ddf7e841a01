import { execFileSync } from 'node:child_process';

/** Whether a process is running. One that has ended and has not been waited for is not. */
export function isRunning(pid: number) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' })
      .trim()
      .startsWith('Z');
  } catch (error) {
    if ((error as { status?: number }).status === 1) return false;
    throw error;
  }
}
