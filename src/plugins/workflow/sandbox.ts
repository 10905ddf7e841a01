// The top of the plugins' workflow bundle: it finds each run's function, and puts Riser's interceptors around it.
import type { Payload } from '@temporalio/common';
import * as common from '@temporalio/common';
import * as temporal from '@temporalio/workflow';
import { type Headers, log, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { TRACE_HEADER, traceOf } from '../../envelope/trace.ts';
import { reportsEnd } from '../../temporal/report-end.ts';
import { beforeStart } from '../../temporal/sdk-internals.ts';
import { callKeys } from './call-keys.ts';
import { type Catalog, fullName, installCatalog, typeOfRun } from './catalog.ts';
import { contractedRun, FINAL_ERRORS } from './contracted-run.ts';
import { payloadConverter } from './converter.ts';
import * as riser from './index.ts';

export { payloadConverter } from './converter.ts';

/** A plugin's workflow code as a CommonJS module that has not been evaluated. */
export type PluginCode = (module: { exports: object }, require: (name: string) => unknown, console: object) => void;

export type SuppliedModule = keyof typeof SUPPLIED;

/** The sandbox has one copy of each, which every plugin's workflow code shares. */
const SUPPLIED = {
  'riser-host/workflow': riser,
  '@temporalio/workflow': temporal,
  '@temporalio/common': common,
};

interface BundleExports {
  workflowsOfRun(): Record<string, unknown>;
  interceptors(): WorkflowInterceptors;
}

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

/** The workflows of all of a host's plugins. A run evaluates the code of its own plugin and of no other. */
export function sandboxOf(catalog: Catalog, code: readonly PluginCode[]): BundleExports {
  installCatalog(catalog);
  return {
    workflowsOfRun() {
      const type = typeOfRun();
      if (!type) return Object.create(null) as Record<string, unknown>;
      const functions = evaluate(code[type.plugin] as PluginCode, CONSOLE);
      return { [workflowInfo().workflowType]: functions.get(type.exportName) };
    },
    interceptors() {
      const type = typeOfRun();
      const contract = type?.isDeclared ? contractedRun(type.output) : {};
      // The trace is read from the argument before the contract takes that away.
      const all = [passedTrace(), contract, FINAL_ERRORS, callKeys(), PREFIXED_NAMES, reportsEnd()];
      return {
        inbound: all.flatMap(({ inbound }) => inbound ?? []),
        outbound: all.flatMap(({ outbound }) => outbound ?? []),
        internals: all.flatMap(({ internals }) => internals ?? []),
      };
    },
  };
}

/** Evaluates the code afresh, so that its variables belong to one run, and gives the functions that it exports. */
export function evaluate(code: PluginCode, console: object): Map<string, unknown> {
  const module = { exports: {} };
  code(module, (name) => SUPPLIED[name as SuppliedModule], console);
  const exported = Object.entries(module.exports);
  return new Map(exported.filter(([name, value]) => typeof value === 'function' && name !== 'default'));
}

function textOf(value: unknown): string {
  try {
    return typeof value === 'string' || value instanceof Error ? String(value) : JSON.stringify(value);
  } catch {
    return String(value);
  }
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
