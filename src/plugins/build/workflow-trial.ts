// The program of a thread that evaluates a plugin's workflow code once, among the globals of Temporal's sandbox.
// It has no time limit of its own: workflow-code.ts terminates the thread.
import assert from 'node:assert';
import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';
import { createContext, runInContext } from 'node:vm';
import { parentPort, workerData } from 'node:worker_threads';
import { pretendRun } from '../../temporal/sdk-bundle.ts';
import type { ConverterNames, WorkflowCode } from '../plugin.ts';
import { BUNDLE_NAME, faultOf, mapStackTraces } from '../threads/inside/thrown.ts';
import type { Fault } from '../threads/protocol.ts';
import { type AdoptedModules, adoptedRun, adoptedTypes } from '../workflow/adopted.ts';
import { evaluate, type PluginCode } from '../workflow/sandbox.ts';

export interface TrialData extends Omit<WorkflowCode, 'exports'> {
  readonly adopted?: ConverterNames;
}

export type Trial = { readonly exports: string[] } | { readonly fault: Fault };

const GLOBALS = {
  URL,
  URLSearchParams,
  TextEncoder,
  TextDecoder,
  AbortController,
  AsyncLocalStorage,
  assert,
  atob,
  btoa,
  setTimeout: () => 0,
  clearTimeout() {},
};
const SILENT = new Proxy({}, { get: () => () => {} });

function typesIn(code: PluginCode, { adopted, sdkModules = [] }: TrialData): string[] {
  const require = createRequire(import.meta.url);
  if (adopted) pretendRun();
  const sdk = Object.fromEntries(sdkModules.map((name) => [name, (): unknown => require(name)]));
  const exports = evaluate(code, SILENT, sdk);
  if (!adopted)
    return Object.keys(exports).filter(
      (name) => typeof Reflect.get(exports, name) === 'function' && name !== 'default',
    );
  // It throws if a converter is missing.
  adoptedRun(exports as AdoptedModules, adopted);
  return adoptedTypes(exports as AdoptedModules);
}

function tryOut(data: TrialData): Trial {
  const { bundle } = data;
  mapStackTraces((script) => (script === BUNDLE_NAME ? bundle.sourceMap : undefined));
  const context = createContext(GLOBALS, { microtaskMode: 'afterEvaluate' });
  try {
    const code = runInContext(bundle.code, context, { filename: BUNDLE_NAME }) as PluginCode;
    // Called as a script, so that the promises that the code makes are run before it returns.
    context.trial = () => typesIn(code, data);
    return { exports: runInContext('trial()', context, { displayErrors: false }) as string[] };
  } catch (thrown) {
    // An error from another context is no instance of this one's `Error`.
    return { fault: { ...faultOf(thrown, []), stack: (thrown as Partial<Error> | undefined)?.stack } };
  }
}

parentPort?.postMessage('evaluating');
parentPort?.postMessage(tryOut(workerData as TrialData));
