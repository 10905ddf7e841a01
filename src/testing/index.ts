import type { FlowTestOptions, TestFlow } from './test-flow.ts';

export { CallError, type FailureCode } from '../common/failure.ts';
export type { TestAttempt } from './flow-calls.ts';
export type { TestFlowRun, TestForm, TestStep } from './flow-run.ts';
export type { Stub, StubContext, Stubs } from './stubs.ts';
export type { FlowTestOptions, TestFlow } from './test-flow.ts';
export type { HookStubs, LogLine } from './test-host.ts';
export { loadPlugin, type TestCallOptions, type TestOptions, type TestPlugin } from './test-plugin.ts';
export type { TestEvent, TestListener } from './test-plugin.ts';
export type { TestRun } from './test-workflows.ts';

/** Compiles a file of a project's `flows/` and bakes it, or rejects with the reasons why a host would refuse it. */
export async function loadFlow(file: string | URL, options?: FlowTestOptions): Promise<TestFlow> {
  // A plugin's test is spared the compiler's load.
  return (await import('./test-flow.ts')).openFlow(file, options);
}
