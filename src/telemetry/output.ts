// Writes the log to standard output without ever waiting for it, or ending the host when it fails. The supervisor
// imports this file, so it must not import pino.
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_UNWRITTEN = 4 * 1024 * 1024;
const FLUSH_MS = 1000;

/** Node has no public way to keep a terminal, or a pipe that a child process has inherited, from blocking. */
type Output = NodeJS.WriteStream & { readonly _handle?: { setBlocking?(isBlocking: boolean): void } };

/** Without a listener, a full disk or a closed pipe is an uncaught exception. */
export function surviveOutputErrors(): void {
  for (const stream of [process.stdout, process.stderr]) stream.off('error', ignore).on('error', ignore);
}

/** A line goes out at once where there is room. Otherwise it is kept, within a bound, or dropped and counted. */
export class LogOutput {
  readonly #onDrop: () => void;
  readonly #onResume: (dropped: number) => void;
  #dropped = 0;
  #isCutShort = false;

  constructor(onDrop: () => void, onResume: (dropped: number) => void) {
    this.#onDrop = onDrop;
    this.#onResume = onResume;
    surviveOutputErrors();
  }

  write(line: string): void {
    const output: Output = process.stdout;
    if (output.writableLength > MAX_UNWRITTEN) return this.#drop();
    output._handle?.setBlocking?.(false);
    // A full disk may have taken half of the line before.
    output.write(this.#isCutShort ? `\n${line}` : line, this.#onWritten);
    this.#isCutShort = false;
  }

  readonly #onWritten = (error: Error | null | undefined): void => {
    this.#isCutShort ||= Boolean(error);
    if (error) return this.#drop();
    if (this.#dropped === 0 || process.stdout.writableLength > 0) return;
    const dropped = this.#dropped;
    this.#dropped = 0;
    this.#onResume(dropped);
  };

  #drop(): void {
    this.#dropped += 1;
    this.#onDrop();
  }
}

/** Gives a slow reader a moment for the last lines, before the process ends. */
export async function flushOutput(): Promise<void> {
  for (const until = Date.now() + FLUSH_MS; process.stdout.writableLength > 0 && Date.now() < until;) await sleep(10);
}

function ignore(): void {}
