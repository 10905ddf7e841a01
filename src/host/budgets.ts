// What a whole host may hold at once, as shares of its memory and its file descriptors. docs/operations.md lists them.
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';

const KiB = 1024;
const MiB = 1024 * KiB;
const GiB = 1024 * MiB;

const LIMITS_FILE = '/proc/self/limits';
/** For the connections to Temporal, the event loops of the host's own threads, and files. */
const OWN_DESCRIPTORS = 96;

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
  /** The objects and lists in one body, or the fields of a form. Parsed, each takes many times its text. */
  readonly containers: number;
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
