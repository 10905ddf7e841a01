// The program of a plugin's thread.
import { setMaxListeners } from 'node:events';
import { createRequire } from 'node:module';
import type { MessagePort } from 'node:worker_threads';
import { bytesInUse } from '../../../common/garbage.ts';
import { redactValue } from '../../../common/masking.ts';
import { type Problem, Refusal } from '../../../common/problem.ts';
import { formatDuration } from '../../../common/quantities.ts';
import { writeWithDigits } from '../../../schema/digits.ts';
import type { DescribeContext, PluginContext } from '../../author/context.ts';
import { isNonRetryable } from '../../author/errors.ts';
import { UPLOADS } from '../../author/uploads.ts';
import type { DescribeRequest, Inspection, Program, ToThread } from '../protocol.ts';
import { SharedChannel } from '../shared-channel.ts';
import { supplyActivityContexts } from './activity-context.ts';
import type { Adopter } from './adopted.ts';
import { watchAddons } from './addons.ts';
import { CurrentCall, flushHeartbeats, HookCaller, needsCurrentCall } from './call.ts';
import { type ImportedPlugin, importPlugin } from './import-plugin.ts';
import { Invoker, type PluginFunctions } from './invoker.ts';
import { CallSecrets, capturePrinting, createLog } from './log.ts';
import { Outbox } from './outbox.ts';
import { ThreadState } from './state.ts';
import { faultOf } from './thrown.ts';
import { ThreadUploads } from './uploads.ts';

const MEASURE_MEMORY_MS = 2000;

/** The global in which every copy of @opentelemetry/api, a plugin's own included, looks for its providers. */
const OTEL_GLOBAL = Symbol.for('opentelemetry.js.api.1');

export interface ThreadData {
  readonly port: MessagePort;
  readonly memory: SharedArrayBuffer;
  readonly program: Program;
}

interface StartedPlugin {
  readonly functions: PluginFunctions;
  readonly adopt?: Adopter;
  readonly teardown: () => Promise<unknown>;
}

/** The whole life of a plugin's thread, as one Piscina task: start the plugin, serve its calls, tear it down. */
export default async function runThread({ port, memory, program }: ThreadData): Promise<void> {
  const channel = new SharedChannel(memory);
  const outbox = new Outbox(port, channel);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const { values, secrets } = program.config;
  const callSecrets = new CallSecrets();
  const everySecret = (): string[] => [...secrets, ...callSecrets.all];
  const log = createLog({ program, outbox }, {}, everySecret);
  const state = new ThreadState(program, { log, stopping: stop.signal });
  const ctx: PluginContext = {
    config: values,
    plugin: { name: program.plugin, folder: program.folder },
    log,
    stopping: stop.signal,
    relearn: () => outbox.send({ type: 'relearn' }),
    state: state.api,
  };
  const hooks = new HookCaller();
  const currentCall = new CurrentCall();
  currentCall.isNeeded = needsCurrentCall(program);
  if (program.isTraced) traceOnDemand(program, outbox, currentCall);
  supplyActivityContexts(program, currentCall);
  const uploads = new ThreadUploads(outbox, currentCall);
  Reflect.set(globalThis, UPLOADS, uploads);

  // `setup` may use files, so the port is read from the start. All other messages wait until the plugin is ready.
  const early: ToThread[] = [];
  let receive = (message: ToThread): unknown => early.push(message);
  port.on('message', (message: ToThread) =>
    message.type === 'file-answer' ? uploads.requests.answer(message.transfer, message.outcome) : receive(message),
  );

  const die = (what: string, thrown: unknown): never => {
    const { message, stack } = faultOf(thrown, everySecret());
    outbox.send({ type: 'fault', fault: { message: `${what}: ${message}`, stack } });
    process.exit(1);
  };
  const step = async <T>(name: string, run: () => Promise<T>): Promise<T> =>
    run().catch((thrown: unknown) => die(`${name} failed`, thrown));

  capturePrinting(ctx.log);
  process.on('exit', flushHeartbeats);
  process.on('uncaughtException', (thrown) => die('uncaught exception', thrown));
  process.on('unhandledRejection', (thrown) => die('unhandled rejection', thrown));

  const beginServing = watchAddons(program, outbox);
  const imported = await step('import', () => importPlugin(program.bundle, program.isInspected));
  outbox.send({ type: 'imported' });
  const { functions, adopt, teardown } = await step('setup', () =>
    program.adopted ? setUpAdopted(imported, program, ctx, outbox) : setUp(imported, program, ctx),
  );
  if (adopt) currentCall.isNeeded = true;

  /** A `describe` that fails or hangs leaves its thread alive, since that may be serving calls. */
  const inspect = async (question: DescribeRequest | undefined): Promise<void> => {
    let inspection: Inspection = { exports: [...functions.keys()] };
    try {
      if (question) inspection = { ...inspection, described: await describe(functions, question, ctx) };
    } catch (thrown) {
      const problems = thrown instanceof Refusal ? (redactValue(thrown.problems, secrets) as Problem[]) : undefined;
      const failure = { ...faultOf(thrown, secrets), isFinal: isNonRetryable(thrown), problems };
      inspection = { ...inspection, failure };
    }
    outbox.send({ type: 'inspected', inspection });
    outbox.restartClock();
  };

  channel.memoryBytes = bytesInUse();
  setInterval(() => (channel.memoryBytes = bytesInUse()), MEASURE_MEMORY_MS).unref();

  const invoker = new Invoker(
    functions,
    channel,
    { program, outbox, hooks, shared: ctx, callSecrets, currentCall, modules: imported.also },
    adopt,
  );
  await new Promise<void>((leave) => {
    receive = (message) => {
      if (message.type === 'calls') invoker.receive(message);
      else if (message.type === 'operations') invoker.operations = message.operations;
      else if (message.type === 'inspect') void inspect(message.question);
      else if (message.type === 'abort') invoker.abort(message.id, message.reason);
      else if (message.type === 'hook-answer') hooks.answer(message.serial, message.outcome);
      else if (message.type === 'withhold') for (const name of message.names) delete process.env[name];
      else if (message.type === 'ping') outbox.send({ type: 'pong' });
      else if (message.type === 'stopping') stop.abort(new DOMException('the host is stopping', 'AbortError'));
      else leave();
    };
    beginServing();
    outbox.send({ type: 'ready' });
    for (const message of early.splice(0)) receive(message);
  });

  await state.close(outbox);
  await step('teardown', teardown);
}

async function setUp({ functions }: ImportedPlugin, program: Program, ctx: PluginContext): Promise<StartedPlugin> {
  if (program.skipsSetup) return { functions, teardown: async () => {} };
  await functions.get('setup')?.(ctx);
  return { functions, teardown: async () => functions.get('teardown')?.() };
}

/** Every function of such a plugin is an activity, whatever its name. */
async function setUpAdopted(
  imported: ImportedPlugin,
  program: Program,
  { log }: PluginContext,
  outbox: Outbox,
): Promise<StartedPlugin> {
  const [{ workerSetupOf }, { adopterOf }] = await Promise.all([import('./worker-setup.ts'), import('./adopted.ts')]);
  const setup = await workerSetupOf(imported, program, log);
  return { functions: setup.activities, adopt: adopterOf(setup, program, outbox), teardown: () => setup.shutDown() };
}

/** The JSON text of what the plugin's `describe` returns. */
async function describe(
  functions: PluginFunctions,
  { timeoutMs, etag, memo, handler = 'describe' }: DescribeRequest,
  shared: PluginContext,
): Promise<string> {
  const late = new AbortController();
  const ctx: DescribeContext = { ...shared, etag, memo, signal: late.signal };
  let timer: NodeJS.Timeout | undefined;
  const timedOut = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new Error(`describe did not finish within ${formatDuration(timeoutMs)}`));
      late.abort();
    }, timeoutMs);
  });
  try {
    const description = (await Promise.race([timedOut, functions.get(handler)?.(ctx)])) ?? null;
    // Only a schema may hold a bigint. One in the memo, which is read back as plain JSON, throws here.
    JSON.stringify((description as { memo?: unknown } | null)?.memo);
    return writeWithDigits(description);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Loads the tracing SDK when the plugin first uses the API: most plugins never do, and the SDK would double the cost of a
 * thread's start. That may be in the middle of a call, so every handler runs in `currentCall` from the start.
 */
function traceOnDemand(program: Program, outbox: Outbox, currentCall: CurrentCall): void {
  currentCall.isNeeded = true;
  Object.defineProperty(globalThis, OTEL_GLOBAL, {
    configurable: true,
    get(): unknown {
      Reflect.deleteProperty(globalThis, OTEL_GLOBAL);
      const { startTracing } = createRequire(import.meta.url)('./tracing.js') as typeof import('./tracing.ts');
      startTracing(program, outbox, currentCall);
      return Reflect.get(globalThis, OTEL_GLOBAL);
    },
  });
}
