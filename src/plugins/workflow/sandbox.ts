import { log, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { callKeys } from './call-keys.ts';
import { type Catalog, fullName, installCatalog, typeOfRun } from './catalog.ts';
import { contractedRun } from './contracted-run.ts';
import { FINAL_ERRORS } from './final-errors.ts';
import { checkTime, freezeGuard, guardPatterns } from './freeze-guard.ts';
import { passedTrace } from './passed-trace.ts';
import { evaluate, type PluginCode } from './plugin-code.ts';
import { reportsEnd } from './report-end.ts';

export { payloadConverter } from './converter.ts';

interface Sandbox {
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

/** The workflows of all of a host's plugins. A run evaluates the code of its own plugin and of no other. */
export function sandboxOf(catalog: Catalog, code: readonly PluginCode[]): Sandbox {
  installCatalog(catalog);
  guardPatterns();
  return {
    workflowsOfRun() {
      const type = typeOfRun();
      if (!type) return Object.create(null) as Record<string, unknown>;
      return {
        [workflowInfo().workflowType]: evaluate(code[type.plugin] as PluginCode, CONSOLE, checkTime).get(
          type.exportName,
        ),
      };
    },
    interceptors() {
      const type = typeOfRun();
      const contract = type?.isDeclared ? contractedRun(type.output) : {};
      // The trace is read from the argument before the contract takes that away.
      const all = [freezeGuard(), passedTrace(), contract, FINAL_ERRORS, callKeys(), PREFIXED_NAMES, reportsEnd()];
      return {
        inbound: all.flatMap(({ inbound }) => inbound ?? []),
        outbound: all.flatMap(({ outbound }) => outbound ?? []),
        internals: all.flatMap(({ internals }) => internals ?? []),
      };
    },
  };
}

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

function textOf(value: unknown): string {
  try {
    return typeof value === 'string' || value instanceof Error ? String(value) : JSON.stringify(value);
  } catch {
    return String(value);
  }
}
