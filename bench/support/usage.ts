// What a process and all its descendants use, read from Linux's /proc.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const MS_PER_TICK = 10;
const RESET_PEAK = '5';

// Positions in /proc/<pid>/stat, counted from the field after the command's name.
const PARENT = 1;
const CPU_TIMES = [11, 12, 13, 14];

export function processTree(root: number): number[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  const parents = new Map(pids.map((pid) => [pid, statOf(pid)[PARENT]]));
  const tree = [root];
  for (const member of tree) tree.push(...pids.filter((pid) => parents.get(pid) === member));
  return tree;
}

/** User and system time, of every thread and of children that have ended. */
export function cpuMs(root: number): number {
  const ticks = processTree(root)
    .map(statOf)
    .flatMap((stat) => CPU_TIMES.map((position) => stat[position] ?? 0));
  return sum(ticks) * MS_PER_TICK;
}

export function residentMb(root: number): number {
  return statusMb(root, 'VmRSS');
}

/** Without the pages of its program files, which the kernel may take back at any time. */
export function allocatedMb(root: number): number {
  return statusMb(root, 'RssAnon') + statusMb(root, 'VmSwap');
}

/** The most that was resident since `resetPeak`. */
export function peakMb(root: number): number {
  return statusMb(root, 'VmHWM');
}

export function resetPeak(root: number): void {
  for (const pid of processTree(root)) writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
}

function statusMb(root: number, field: string): number {
  const pattern = new RegExp(`^${field}:\\s+(\\d+) kB`, 'm');
  return sum(processTree(root).map((pid) => Number(pattern.exec(read(pid, 'status'))?.[1] ?? 0))) / 1024;
}

function statOf(pid: number): number[] {
  const stat = read(pid, 'stat');
  return stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .map(Number);
}

/** A process can end between the listing and the reading. */
function read(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
