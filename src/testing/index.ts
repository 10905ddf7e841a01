export { CallError } from '../common/failure.ts';
export type { FailureCode } from '../common/failure.ts';
export { loadPlugin, type LogLine, type TestCallOptions, type TestOptions, type TestPlugin } from './test-plugin.ts';
export type { HookStubs } from './test-plugin.ts';
export type { TestEvent, TestListener } from './test-plugin.ts';
export type { TestRun } from './test-workflows.ts';
