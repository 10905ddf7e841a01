// Finds what an adopted plugin's code would have given to a plain worker: its activities, converters and interceptors.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ActivityDefinitionOptions, LoadedDataConverter } from '@temporalio/common';
import type { ActivityInterceptorsFactory, WorkerOptions } from '@temporalio/worker';
import type { Log } from '../../author/context.ts';
import { codecsOf, converterIn } from '../../codecs.ts';
import type { AdoptedWorker } from '../../plugin.ts';
import type { Program } from '../protocol.ts';
import { sdk } from './activity-context.ts';
import type { ImportedPlugin } from './import-plugin.ts';

const CLEAN_UP_MS = 3000;
const CLEAN_UP_POLL_MS = 20;

export type ActivityFunction = ((...args: unknown[]) => unknown) & {
  readonly activityDefinitionOptions?: ActivityDefinitionOptions;
};

export interface WorkerSetup {
  readonly activities: ReadonlyMap<string, ActivityFunction>;
  readonly converter: LoadedDataConverter;
  readonly interceptors: readonly ActivityInterceptorsFactory[];
  /** Lets the worker's own program go on to its end. */
  shutDown(): Promise<void>;
}

export async function workerSetupOf(imported: ImportedPlugin, program: Program, log: Log): Promise<WorkerSetup> {
  const adopted = program.adopted!;
  const converter = await converterOf(adopted, imported.also);
  if (!adopted.isWorker)
    return { activities: imported.functions, converter, interceptors: [], shutDown: async () => {} };

  const { workers } = await import('./stand-ins/worker.ts');
  const ended = Promise.resolve(imported.functions.get('run')!());
  await Promise.race([workers.running, ended.then(() => workers.running)]);
  const { created } = workers;
  const options = created.find(({ taskQueue }) => taskQueue === program.service) ?? created[0]!;
  for (const { taskQueue } of created.filter((each) => each !== options))
    log.warn(`the program also makes a worker for the queue ${taskQueue}, which this host does not serve`);
  refuseUnnamed(options, adopted);

  const functions = Object.entries(options.activities ?? {}).filter(([, member]) => typeof member === 'function');
  return {
    activities: new Map(functions as [string, ActivityFunction][]),
    converter,
    interceptors: interceptorsOf(options),
    async shutDown() {
      workers.stop();
      await untilNothingIsPending();
    },
  };
}

async function converterOf(adopted: AdoptedWorker, modules: ImportedPlugin['also']): Promise<LoadedDataConverter> {
  const { payloadConverter, failureConverter, payloadCodec } = adopted;
  return {
    payloadConverter: converterIn(modules, 'payloadConverter', payloadConverter?.name) ?? sdk().defaultPayloadConverter,
    failureConverter: converterIn(modules, 'failureConverter', failureConverter?.name) ?? sdk().defaultFailureConverter,
    payloadCodecs: payloadCodec ? await codecsOf(modules.payloadCodec!, payloadCodec.name) : [],
  };
}

/** Workflows need these too, and only the descriptor reaches them. Without its codec, a host would write plain text. */
function refuseUnnamed({ dataConverter = {} }: WorkerOptions, adopted: AdoptedWorker): void {
  const given = {
    payloadCodec: dataConverter.payloadCodecs?.length,
    payloadConverter: dataConverter.payloadConverterPath,
    failureConverter: dataConverter.failureConverterPath,
  };
  const key = (Object.keys(given) as (keyof typeof given)[]).find((each) => given[each] && !adopted[each]);
  if (dataConverter.externalStorage) throw new Error('the worker has an externalStorage, which a host cannot use');
  if (key) throw new Error(`the worker has a ${key}, which the descriptor must name too: add "${key}: FILE#export"`);
}

/** `activityInbound` is the older way to give them. */
function interceptorsOf({ interceptors = {} }: WorkerOptions): ActivityInterceptorsFactory[] {
  // oxlint-disable-next-line typescript/no-deprecated -- existing workers still use it
  const { activity = [], activityInbound = [] } = interceptors;
  return [
    ...activityInbound.map((make): ActivityInterceptorsFactory => (context) => ({ inbound: make(context) })),
    ...activity,
  ];
}

/** A program's clean-up has no end that can be awaited. A process would exit once it had no timer, socket or request left. */
async function untilNothingIsPending(): Promise<void> {
  const isPending = (): boolean => process.getActiveResourcesInfo().some((kind) => kind !== 'MessagePort');
  const deadline = Date.now() + CLEAN_UP_MS;
  do await sleep(CLEAN_UP_POLL_MS, undefined, { ref: false });
  while (isPending() && Date.now() < deadline);
}
