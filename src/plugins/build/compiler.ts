// swc overflows its stack on deeply nested code, which would end the host, so it runs in a process of its own.
import { type ChildProcess, fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { MODULE_FLAGS } from '../modules.ts';
import type { CompiledFile, SourceFile } from './compile-file.ts';

const ENTRY = fileURLToPath(new URL('./compiler-main.js', import.meta.url));
const IDLE_MS = 30_000;

interface Job {
  readonly input: SourceFile;
  resolve(compiled: CompiledFile): void;
  reject(error: Error): void;
}

/** Only the first is with the process, so a crash is known to be its doing. */
const jobs: Job[] = [];
let child: ChildProcess | undefined;
let idleTimer: NodeJS.Timeout | undefined;

export function compileApart(input: SourceFile): Promise<CompiledFile> {
  return new Promise((resolve, reject) => {
    if (jobs.push({ input, resolve, reject }) === 1) sendNext();
  });
}

function sendNext(): void {
  clearTimeout(idleTimer);
  const [job] = jobs;
  if (!job) {
    child?.unref();
    child?.channel?.unref();
    idleTimer = setTimeout(stop, IDLE_MS).unref();
    return;
  }
  try {
    child ??= start();
    child.ref();
    child.channel?.ref();
    if (child.connected) child.send(job.input, () => {});
  } catch (error) {
    jobs.shift()!.reject(error as Error);
    sendNext();
  }
}

function stop(): void {
  child?.kill();
  child = undefined;
}

function start(): ChildProcess {
  // The host's options, such as a module to preload, are not meant for it.
  const env = { ...process.env, NODE_OPTIONS: '' };
  const started = fork(ENTRY, { env, execArgv: MODULE_FLAGS, stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  const onEnd = (how: string): void => {
    if (child !== started) return;
    child = undefined;
    const job = jobs.shift();
    if (job?.input.avoidsSwc) job.reject(new Error(`The compiler ended (${how}) while it read ${job.input.file}`));
    else if (job) jobs.unshift({ ...job, input: { ...job.input, avoidsSwc: true } });
    sendNext();
  };
  started.on('error', ({ message }) => onEnd(message));
  started.on('exit', (code, signal) => onEnd(signal ?? `status ${code}`));
  started.on('message', (compiled: CompiledFile) => {
    if (child !== started) return;
    jobs.shift()?.resolve(compiled);
    sendNext();
  });
  return started;
}
