// Gives a run of an adopted worker's workflow what a plain worker would, and nothing that shows in its history.
import { ApplicationFailure, defaultPayloadConverter, type WorkflowInterceptors } from '@temporalio/workflow';
import { REFUSAL_HEADER } from '../../temporal/names.ts';
import { reportsEnd } from '../../temporal/report-end.ts';
import type { RunModules } from '../../temporal/sdk-bundle.ts';
import { converterIn } from '../codecs.ts';
import type { ConverterNames } from '../plugin.ts';

type Namespace = Readonly<Record<string, unknown>>;

/** What the bundle of an adopted worker exports. */
export interface AdoptedModules {
  readonly payloadConverter?: Namespace;
  readonly failureConverter?: Namespace;
  readonly interceptors: readonly Namespace[];
  readonly workflows: Namespace;
}

/** It adds no promise, so the run's own settle in the same order. */
const REFUSES: WorkflowInterceptors = {
  inbound: [
    {
      execute(input, next) {
        const refusal = input.headers[REFUSAL_HEADER];
        if (!refusal) return next(input);
        const reason = defaultPayloadConverter.fromPayload<string>(refusal);
        // Thrown at once, it would fail the task and not the run.
        return Promise.reject(
          Object.assign(ApplicationFailure.nonRetryable(reason, 'backplane.NonRetryable'), { stack: '' }),
        );
      },
    },
  ],
};

export function adoptedRun(modules: AdoptedModules, names: ConverterNames): RunModules {
  return {
    payloadConverter: converterIn(modules, 'payloadConverter', names.payloadConverter),
    failureConverter: converterIn(modules, 'failureConverter', names.failureConverter),
    interceptors: [{ interceptors: () => ({ ...REFUSES, ...reportsEnd() }) }, ...modules.interceptors],
    workflows: () => modules.workflows,
  };
}

/** `default` is among them, and serves every type that has no other function. */
export function adoptedTypes({ workflows }: AdoptedModules): string[] {
  return Object.keys(workflows).filter((name) => typeof workflows[name] === 'function' && name !== 'interceptors');
}
