// Bounds the connections of one HTTP port, and closes those that hold memory without moving.
//
// This adds no work to a request: a timer checks what every connection is doing, a few times a second. The check rests
// on three fields that Node does not document, which only this file reads.
//
// Time is counted in checks, so a delay of the host's own is not blamed on a caller.
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { ByteBudget } from '../../common/byte-budget.ts';
import { collectIfGrown } from '../../common/garbage.ts';
import type { Exceeded } from '../../telemetry/metrics.ts';

const CHECK_MS = 250;

/** Less than this counts as not moving. */
const PROGRESS_BYTES = 16 * 1024;

/** For how many checks a connection may make no progress: usually, and while others need the memory that it holds. */
const STALL_LIMITS = { usual: 120, sender: 20, reader: 12, readerFarOver: 2 };

/** A body has two minutes, and one more check for each `PROGRESS_BYTES` that come. So a large file needs 64 kB a second. */
const BODY_CHECKS = 480;

/** Unsent answers are far over the budget at this many times its size. */
const FAR_OVER = 2;

/** The share of connections beyond the limit, on which a port can still refuse, and answer probes and operators. */
const RESERVE = 1 / 4;

interface ServedSocket extends Socket {
  /** The answer that is owed on it. */
  readonly _httpMessage?: ServerResponse | null;
  readonly parser?: { readonly incoming?: IncomingMessage | null } | null;
  readonly _handle?: { readonly bytesWritten: number; readonly writeQueueSize: number } | null;
}

type Phase = 'idle' | 'receiving' | 'working' | 'sending';

interface Watch {
  phase: Phase;
  /** The bytes that it had moved when it last made progress. */
  movedBytes: number;
  stalledChecks: number;
  /** The request whose body is coming, the bytes that had been read before, and the checks that it has had. */
  body?: { readonly request: IncomingMessage; readonly readBefore: number; checks: number };
  readonly serial: number;
  /** The phase of a WebSocket, which has no request to read it from. */
  upgraded?: 'working' | 'receiving';
}

export interface PortBudget {
  readonly connections: number;
  readonly bytes: number;
  readonly exceeded: Exceeded;
}

const portOf = new WeakMap<Socket, Connections>();

/** The budget for the bodies of the port that a request came to. */
export function bytesFor({ socket }: Pick<IncomingMessage, 'socket'>): ByteBudget {
  return portOf.get(socket)?.bytes ?? new ByteBudget(Infinity);
}

/** A WebSocket that holds room for a message must keep sending it, as for a body. */
export function noteReceiving(socket: Socket, isReceiving: boolean): void {
  portOf.get(socket)?.markUpgraded(socket, isReceiving ? 'receiving' : 'working');
}

export class Connections {
  readonly bytes: ByteBudget;
  readonly #budget: PortBudget;
  /** The oldest first. */
  readonly #open = new Map<ServedSocket, Watch>();
  #accepted = 0;
  #wasOver = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(server: Server, budget: PortBudget) {
    this.#budget = budget;
    this.bytes = new ByteBudget(budget.bytes, () => budget.exceeded.add('bytes'));
    server.on('connection', (socket) => this.#add(socket));
  }

  /** Whether a request that has come must be refused, unless it is a probe's or an operator's. */
  get isFull(): boolean {
    const { connections, exceeded } = this.#budget;
    if (this.#open.size <= connections) return false;
    let busy = 0;
    for (const [socket, watch] of this.#open) if (phaseOf(socket, watch) !== 'idle') busy += 1;
    if (busy > connections) exceeded.add('connections');
    return busy > connections;
  }

  markUpgraded(socket: Socket, phase: Watch['upgraded'] = 'working'): void {
    const watch = this.#open.get(socket);
    if (watch) watch.upgraded = phase;
  }

  #add(socket: Socket): void {
    portOf.set(socket, this);
    socket.on('close', () => this.#open.delete(socket));
    if (this.#open.size >= this.#budget.connections * (1 + RESERVE) && !this.#makeRoom())
      return this.#close(socket, 'connections');
    this.#open.set(socket, { phase: 'idle', movedBytes: 0, stalledChecks: 0, serial: this.#accepted++ });
    this.#timer ??= setInterval(() => this.#check(), CHECK_MS).unref();
  }

  /** Closes the oldest connection that has never been used, or else the oldest idle one. The newest may be about to send. */
  #makeRoom(): boolean {
    const isUnused = (socket: Socket, watch: Watch): boolean =>
      socket.bytesWritten === 0 && this.#accepted - watch.serial >= this.#budget.connections * RESERVE;
    let oldest: Socket | undefined;
    for (const [socket, watch] of this.#open) {
      if (phaseOf(socket, watch) !== 'idle') continue;
      oldest ??= socket;
      if (!isUnused(socket, watch)) continue;
      oldest = socket;
      break;
    }
    if (oldest) this.#close(oldest, 'connections');
    return oldest !== undefined;
  }

  #check(): void {
    let unsent = 0;
    for (const socket of this.#open.keys()) unsent += socket.writableLength;
    // The answers of readers that have been closed are garbage by now.
    if (this.#wasOver) collectIfGrown();
    this.#wasOver = unsent > this.bytes.limit;
    const { limit, hasWaiters } = this.bytes;
    const readerLimit = (): number =>
      unsent > limit * FAR_OVER
        ? STALL_LIMITS.readerFarOver
        : unsent > limit || hasWaiters
          ? STALL_LIMITS.reader
          : STALL_LIMITS.usual;

    for (const [socket, watch] of this.#open) {
      if (isBodyLate(socket, watch)) {
        this.#close(socket, 'stalls');
        continue;
      }
      const phase = phaseOf(socket, watch);
      const moved = phase === 'sending' ? sentOn(socket) : socket.bytesRead;
      if (phase !== watch.phase || moved - watch.movedBytes >= PROGRESS_BYTES) {
        Object.assign(watch, { phase, movedBytes: moved, stalledChecks: 0 });
        continue;
      }
      watch.stalledChecks += 1;
      // Node itself closes a connection that is idle between requests.
      if (phase === 'working' || (phase === 'idle' && socket.bytesWritten > 0)) watch.stalledChecks = 0;
      const senderLimit = phase === 'receiving' && hasWaiters ? STALL_LIMITS.sender : STALL_LIMITS.usual;
      if (watch.stalledChecks < (phase === 'sending' ? readerLimit() : senderLimit)) continue;
      unsent -= socket.writableLength;
      this.#close(socket, 'stalls');
    }
    this.bytes.setUnsent(unsent);
    if (this.#open.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #close(socket: Socket, cause: 'connections' | 'stalls'): void {
    this.#budget.exceeded.add(cause);
    this.#open.delete(socket);
    socket.destroy();
  }
}

/** A body that the host has paused counts as `working`, since that delay is not the caller's. */
function phaseOf(socket: ServedSocket, { upgraded }: Watch): Phase {
  if (socket.writableLength > 0) return 'sending';
  const request = socket._httpMessage?.req;
  if (!request) return upgraded ?? 'idle';
  return !request.complete && request.readableFlowing ? 'receiving' : 'working';
}

/** It holds also for the rest of a body that has been refused. */
function isBodyLate(socket: ServedSocket, watch: Watch): boolean {
  const request = socket.parser?.incoming;
  if (!request || request.complete) {
    watch.body = undefined;
    return false;
  }
  if (watch.body?.request !== request) watch.body = { request, readBefore: socket.bytesRead, checks: 0 };
  return ++watch.body.checks > BODY_CHECKS + (socket.bytesRead - watch.body.readBefore) / PROGRESS_BYTES;
}

/** Unlike a socket's own counts, this moves in the middle of one large write. */
function sentOn({ _handle: handle }: ServedSocket): number {
  return handle ? handle.bytesWritten - handle.writeQueueSize : 0;
}
