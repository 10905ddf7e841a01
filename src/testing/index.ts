export { CallError, type FailureCode } from '../common/failure.ts';
export type { TestAttempt } from './flow-calls.ts';
export type { TestFlowRun, TestForm, TestStep } from './flow-run.ts';
export type { Stub, StubContext, Stubs } from './stubs.ts';
export { type FlowTestOptions, loadFlow, type TestFlow } from './test-flow.ts';
export type { HookStubs, LogLine } from './test-host.ts';
export { loadPlugin, type TestCallOptions, type TestOptions, type TestPlugin } from './test-plugin.ts';
export type { TestEvent, TestListener } from './test-plugin.ts';
export type { TestRun } from './test-workflows.ts';
