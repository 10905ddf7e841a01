export * from '@temporalio/workflow';
export { type Upstream, upstreamOf } from '../../common/upstream.ts';
export { nonRetryable } from '../author/errors.ts';
export { type HookOptions, type Hooks, isNoBinding } from '../author/hooks.ts';
export { type Activities, activity, callHook } from './calls.ts';
