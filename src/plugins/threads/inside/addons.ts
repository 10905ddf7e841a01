// An old-style native addon registers itself as its library is opened, so it loads only once in a process. Its static
// variables belong to one thread, too.
import { closeSync, openSync, readSync } from 'node:fs';
import type { Program } from '../protocol.ts';
import type { Outbox } from './outbox.ts';

const CONTEXT_AWARE = ['napi_register_module_v', 'napi_module_register', 'node_register_module_v'];
const OLD_STYLE = 'node_module_register';
const CHUNK_BYTES = 2 ** 20;
const OVERLAP_BYTES = 32;

/** Tells the pool of such an addon. Gives a function to call when the thread begins to serve. */
export function watchAddons({ hasOwnProcess }: Program, outbox: Outbox): () => void {
  let isServing = false;
  const dlopen = process.dlopen.bind(process);
  process.dlopen = (...args) => {
    const [, file] = args;
    if (!isOldStyle(file)) return dlopen(...args);
    outbox.send({ type: 'old-addon', file });
    // The start is repeated in a process. A call cannot be, so it gets the addon here if that is still possible.
    if (!isServing && !hasOwnProcess) process.exit(1);
    try {
      dlopen(...args);
    } catch (error) {
      if (!isServing || !String(error).includes('did not self-register')) throw error;
      const message = `another thread has loaded ${file}, which loads only once in a process; the next call gets a new one`;
      outbox.send({ type: 'fault', fault: { message } });
      process.exit(1);
    }
  };
  return () => (isServing = true);
}

/** By the symbols that it names. */
function isOldStyle(file: string): boolean {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, 'r');
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES + OVERLAP_BYTES);
    let registers = false;
    for (let position = 0; ; position += CHUNK_BYTES) {
      const chunk = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, position));
      if (CONTEXT_AWARE.some((symbol) => chunk.includes(symbol))) return false;
      registers ||= chunk.includes(OLD_STYLE);
      if (chunk.length < buffer.length) return registers;
    }
  } catch {
    // Node says why it cannot be opened.
    return false;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
