// The top of the plugins' workflow bundle: it finds each run's function, and puts Riser's interceptors around it.
import type { Payload } from '@temporalio/common';
import * as common from '@temporalio/common';
import * as temporal from '@temporalio/workflow';
import { type Headers, log, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { BAD_REFERENCE } from '../../envelope/call-writer.ts';
import { TRACE_HEADER, traceOf } from '../../envelope/trace.ts';
import { reportsEnd } from '../../temporal/report-end.ts';
import type { RunModules } from '../../temporal/sdk-bundle.ts';
import { beforeStart } from '../../temporal/sdk-internals.ts';
import { type AdoptedModules, adoptedRun } from './adopted.ts';
import { callKeys } from './call-keys.ts';
import { type Catalog, fullName, installCatalog, typeOfRun } from './catalog.ts';
import { contractedRun, FINAL_ERRORS } from './contracted-run.ts';
import { payloadConverter } from './converter.ts';
import * as riser from './index.ts';

/** A plugin's workflow code as a CommonJS module that has not been evaluated. */
export type PluginCode = (module: { exports: object }, require: (name: string) => unknown, console: object) => void;

export type SuppliedModule = keyof typeof SUPPLIED;

/** The sandbox has one copy of each, which every plugin's workflow code shares. */
const SUPPLIED = {
  'riser-host/workflow': riser,
  '@temporalio/workflow': temporal,
  '@temporalio/common': common,
};

type SdkModules = Readonly<Record<string, () => unknown>>;

/** What a workflow prints goes to the host's log, and not again on a replay. */
const CONSOLE = Object.fromEntries(
  (['log', 'info', 'debug', 'warn', 'error'] as const).map((method) => [
    method,
    (...values: unknown[]) => log[method === 'log' ? 'info' : method](values.map(textOf).join(' ')),
  ]),
);

/** A plugin's `prefix` needs no change in its code. */
const PREFIXED_NAMES: WorkflowInterceptors = {
  outbound: [
    {
      scheduleActivity: (input, next) =>
        next({ ...input, activityType: fullName(input.activityType, input.options.taskQueue) }),
      startChildWorkflowExecution: (input, next) =>
        next({ ...input, workflowType: fullName(input.workflowType, input.options.taskQueue) }),
      continueAsNew(input, next) {
        const { workflowType, taskQueue } = input.options;
        return next({ ...input, options: { ...input.options, workflowType: fullName(workflowType, taskQueue) } });
      },
    },
  ],
};

const decoder = new TextDecoder();

/**
 * The workflows of all of a host's plugins. A run evaluates the code of its own plugin and of no other. `sdk` has the
 * modules inside the SDK that adopted workers import.
 */
export function sandboxOf(catalog: Catalog, code: readonly PluginCode[], sdk: SdkModules): () => RunModules {
  installCatalog(catalog);
  return () => {
    const type = typeOfRun();
    if (!type) return { payloadConverter, interceptors: [], workflows: () => Object.create(null) as object };
    const exportsOfRun = (): object => evaluate(code[type.plugin] as PluginCode, CONSOLE, sdk);
    const { adopted } = catalog.plugins[type.plugin]!;
    if (adopted) return adoptedRun(exportsOfRun() as AdoptedModules, adopted);
    const contract = type.isDeclared ? contractedRun(type.output) : failsOnBadReference();
    // The trace is read from the argument before the contract takes that away.
    const all = [passedTrace(), contract, FINAL_ERRORS, callKeys(), PREFIXED_NAMES, reportsEnd()];
    return {
      payloadConverter,
      interceptors: all.map((each) => ({ interceptors: () => each })),
      workflows: () => ({ [workflowInfo().workflowType]: Reflect.get(exportsOfRun(), type.exportName) as unknown }),
    };
  };
}

/** Evaluates the code afresh, so that its variables belong to one run, and gives its exports. */
export function evaluate(code: PluginCode, console: object, sdk: SdkModules): object {
  const module = { exports: {} };
  code(module, (name) => SUPPLIED[name as SuppliedModule] ?? sdk[name]?.(), console);
  return module.exports;
}

function textOf(value: unknown): string {
  try {
    return typeof value === 'string' || value instanceof Error ? String(value) : JSON.stringify(value);
  } catch {
    return String(value);
  }
}

/** The SDK would fail the run's first task for ever. */
function failsOnBadReference(): WorkflowInterceptors {
  let bad: Payload | undefined;
  const takeOut = (_: unknown, args: Payload[]): void => {
    bad = args.find(({ metadata }) => decoder.decode(metadata?.encoding) === BAD_REFERENCE);
    if (bad) args.splice(0);
  };
  const fail = async (): Promise<unknown> => payloadConverter.fromPayload(bad!);
  return { internals: [beforeStart(takeOut)], inbound: [{ execute: (input, next) => (bad ? fail() : next(input)) }] };
}

/** Hands the trace context that a run was started with to all that it starts. Headers take no part in a replay's checks. */
function passedTrace(): WorkflowInterceptors {
  let header: Payload | undefined;
  const pass = <Input extends { headers: Headers }, Result>(input: Input, next: (input: Input) => Result): Result =>
    next(header ? { ...input, headers: { [TRACE_HEADER]: header, ...input.headers } } : input);

  return {
    internals: [beforeStart((headers, args) => (header = headers[TRACE_HEADER] ?? headerFromEnvelope(args[0])))],
    outbound: [
      { scheduleActivity: pass, scheduleLocalActivity: pass, startChildWorkflowExecution: pass, continueAsNew: pass },
    ],
  };
}

function headerFromEnvelope(argument: Payload | undefined): Payload | undefined {
  if (decoder.decode(argument?.metadata?.encoding) !== 'json/protobuf') return undefined;
  try {
    const envelope = JSON.parse(decoder.decode(argument?.data ?? undefined)) as { trace?: Record<string, unknown> };
    const trace = traceOf(envelope.trace ?? {});
    return trace && payloadConverter.toPayload(trace);
  } catch {
    // Whoever reads the input says what is wrong with it.
    return undefined;
  }
}
