// The program of a workflow process. workflow-process.ts is the host's end, and has the design.
//
// Workflow code runs in the SDK's thread. This thread stays free, to watch the memory and to notice that the host is gone.
import {
  type Activation,
  type ActivationResult,
  failedActivation,
  openSdkSandbox,
  type Sandbox,
  type SandboxSetup,
} from './sdk-internals.ts';

export type Request =
  | { readonly type: 'open'; readonly setup: SandboxSetup; readonly maxResidentBytes: number }
  | { readonly type: 'activate'; readonly activation: Activation }
  | { readonly type: 'evict'; readonly runId: string };

/** Each request gets one `done`, in order. After `broken`, the host kills the process. */
export type Reply =
  { readonly type: 'done'; readonly result?: ActivationResult } | { readonly type: 'broken'; readonly reason: string };

const MEMORY_CHECK_MS = 100;
const OUT_OF_MEMORY = 'ran out of memory';

let sandbox: Sandbox;
let timeLimitMs: number;
let queue: Promise<void> = Promise.resolve();

// A terminal or a service manager signals the whole group, and a host that is stopping still has tasks to finish.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
process.on('disconnect', die);
if (!process.connected) die();

process.on('message', (request: Request) => {
  queue = queue.then(() => serve(request).then(send).catch(reportError));
});

async function serve(request: Request): Promise<Reply> {
  switch (request.type) {
    case 'open':
      watchMemory(request.maxResidentBytes);
      timeLimitMs = request.setup.isolateExecutionTimeoutMs;
      sandbox = await openSdkSandbox(request.setup, reportError);
      return { type: 'done' };
    case 'activate':
      return activate(request.activation);
    case 'evict':
      await sandbox.evict(request.runId);
      return { type: 'done' };
  }
}

async function activate(activation: Activation): Promise<Reply> {
  const startedAt = performance.now();
  const result = await sandbox
    .activate(activation)
    .catch(({ message, stack }: Error) => failedActivation(activation, message, stack));
  // A script that the SDK has terminated ran no `finally` block, and the state that runs share may be half changed.
  const hasOverrun = performance.now() - startedAt >= timeLimitMs;
  return hasOverrun ? { type: 'broken', reason: 'ran out of time' } : { type: 'done', result };
}

/** The limit on the heap does not cover buffers. */
function watchMemory(maxResidentBytes: number): void {
  setInterval(() => {
    if (process.memoryUsage.rss() > maxResidentBytes) send({ type: 'broken', reason: OUT_OF_MEMORY });
  }, MEMORY_CHECK_MS);
}

function reportError(error: unknown): void {
  const isOutOfMemory = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_WORKER_OUT_OF_MEMORY';
  send({ type: 'broken', reason: isOutOfMemory ? OUT_OF_MEMORY : `failed with ${String(error)}` });
}

function send(reply: Reply): void {
  process.send?.(reply, (error: Error | null) => error && die());
}

/** `process.exit` would wait for a thread that cannot be interrupted. */
function die(): void {
  process.kill(process.pid, 'SIGKILL');
}
