export { CallError, type FailureCode } from '../common/failure.ts';
export { loadPlugin, type LogLine, type TestCallOptions, type TestOptions, type TestPlugin } from './test-plugin.ts';
export type { HookStubs, TestEvent, TestListener } from './test-plugin.ts';
export type { TestRun } from './test-workflows.ts';
