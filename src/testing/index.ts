export { CallError } from '../envelope/call-error.ts';
export type { FailureCode } from '../envelope/failure.ts';
export { loadPlugin, type LogLine, type TestCallOptions, type TestOptions, type TestPlugin } from './test-plugin.ts';
export type { HookStubs } from './hook-stubs.ts';
export type { TestEvent, TestListener } from './test-listener.ts';
export type { TestRun } from './test-workflows.ts';
