// The memory that the host shares with one thread. Messages reach a thread only when its event loop turns, and a
// handler can keep that from happening, so whatever must work while a thread is blocked goes through here.
//
// Claims. Calls are numbered in the order sent. The thread begins a call only if it can move `NEXT` past its number;
// the host takes back every call not yet begun by moving `NEXT` past them all. So exactly one side gets each call, and
// when a thread dies `NEXT` says which calls had begun.
//
// Outputs. Small ones go into a ring, which the host can empty even if the next handler never returns.

const NEXT = 0;
const SEEN = 1;
const RUNNING = 2;
const UNREAD = 3;
const COST_MICROS = 4;
const RING_WRITE = 5;
const RING_READ = 6;
const MEMORY_KIB = 7;
const CELLS = 8;

const RING_BYTES = 128 * 1024;
const LARGEST_RING_OUTPUT = RING_BYTES / 8;
const RECORD_HEAD_BYTES = 8;
const WRAP = -1;
const NONE = -1;
const MAX_UTF8_BYTES_PER_CHAR = 3;
const MAX_UNREAD_MESSAGES = 1000;

/** Ids wrap, and stay small enough for V8 to keep unboxed. */
const ID_MASK = 2 ** 30 - 1;

export function idAfter(id: number, steps = 1): number {
  return (id + steps) & ID_MASK;
}

export function idsBetween(from: number, to: number): number {
  return (to - from) & ID_MASK;
}

export class SharedChannel {
  readonly memory: SharedArrayBuffer;
  readonly #cells: Int32Array;
  readonly #ring: Buffer;

  constructor(memory?: SharedArrayBuffer) {
    this.memory = memory ?? new SharedArrayBuffer(CELLS * Int32Array.BYTES_PER_ELEMENT + RING_BYTES);
    this.#cells = new Int32Array(this.memory, 0, CELLS);
    this.#ring = Buffer.from(this.memory, this.#cells.byteLength);
    if (!memory) this.reset();
  }

  /** Makes it as new. No thread may still be using it. */
  reset(): void {
    this.#cells.fill(0);
    this.running = undefined;
  }

  /** The first call that has not begun. */
  get next(): number {
    return Atomics.load(this.#cells, NEXT);
  }

  /** The first call that the thread has not yet come to, whether to begin it or to find it taken back. */
  get seen(): number {
    return Atomics.load(this.#cells, SEEN);
  }

  /** The thread's side: true if the call is its to run. */
  claim(id: number): boolean {
    Atomics.store(this.#cells, SEEN, idAfter(id));
    return Atomics.compareExchange(this.#cells, NEXT, id, idAfter(id)) === id;
  }

  /** The host's side: takes back the calls before `end` that have not begun, and gives the first of them. */
  recall(end: number): number {
    return Atomics.exchange(this.#cells, NEXT, end);
  }

  /** The call whose handler is known to hold the thread. It is unknown once a handler has waited for I/O. */
  get running(): number | undefined {
    const id = Atomics.load(this.#cells, RUNNING);
    return id === NONE ? undefined : id;
  }

  set running(id: number | undefined) {
    Atomics.store(this.#cells, RUNNING, id ?? NONE);
  }

  /** How much of the thread's time a call has lately taken, or 0 before the first. */
  get costMs(): number {
    return Atomics.load(this.#cells, COST_MICROS) / 1000;
  }

  set costMs(ms: number) {
    Atomics.store(this.#cells, COST_MICROS, Math.min(Math.ceil(ms * 1000), ID_MASK));
  }

  /** The thread's heap and buffers, as it last measured them. */
  get memoryBytes(): number {
    return Atomics.load(this.#cells, MEMORY_KIB) * 1024;
  }

  set memoryBytes(bytes: number) {
    Atomics.store(this.#cells, MEMORY_KIB, Math.ceil(bytes / 1024));
  }

  get hasUnreadMessages(): boolean {
    return Atomics.load(this.#cells, UNREAD) > 0;
  }

  /** Like a full pipe, this blocks a thread that writes faster than the host reads. */
  messageSent(): void {
    const unread = Atomics.add(this.#cells, UNREAD, 1) + 1;
    if (unread > MAX_UNREAD_MESSAGES) Atomics.wait(this.#cells, UNREAD, unread);
  }

  messageRead(): void {
    if (Atomics.sub(this.#cells, UNREAD, 1) > MAX_UNREAD_MESSAGES) Atomics.notify(this.#cells, UNREAD);
  }

  /** Adds an output to the ring. False if it is large or the ring is full. */
  put(id: number, output: string): boolean {
    const most = RECORD_HEAD_BYTES + output.length * MAX_UTF8_BYTES_PER_CHAR;
    if (most > LARGEST_RING_OUTPUT) return false;
    const read = Atomics.load(this.#cells, RING_READ);
    let at = Atomics.load(this.#cells, RING_WRITE);
    if (at >= read && at + most + RECORD_HEAD_BYTES > RING_BYTES) {
      if (most >= read) return false;
      this.#ring.writeInt32LE(WRAP, at);
      at = 0;
    } else if (at < read && at + most >= read) {
      return false;
    }
    const length = this.#ring.write(output, at + RECORD_HEAD_BYTES);
    this.#ring.writeInt32LE(id, at);
    this.#ring.writeInt32LE(length, at + 4);
    Atomics.store(this.#cells, RING_WRITE, at + RECORD_HEAD_BYTES + length);
    return true;
  }

  /** Hands over a copy of each output in the ring. */
  take(receive: (id: number, output: Uint8Array) => void): void {
    for (;;) {
      let at = Atomics.load(this.#cells, RING_READ);
      if (at === Atomics.load(this.#cells, RING_WRITE)) return;
      if (this.#ring.readInt32LE(at) === WRAP) at = 0;
      const id = this.#ring.readInt32LE(at);
      const start = at + RECORD_HEAD_BYTES;
      const output = Buffer.allocUnsafe(this.#ring.readInt32LE(at + 4));
      this.#ring.copy(output, 0, start, start + output.length);
      Atomics.store(this.#cells, RING_READ, start + output.length);
      receive(id, output);
    }
  }
}
