export type { TraceContext } from '../../envelope/trace.ts';
export { pascalCase } from '../plugin.ts';
export { parseSize } from '../../common/quantities.ts';
export type { Context, Handler, Info, Log, PluginContext } from './context.ts';
export type { DescribeContext, DescribedActivity, Description, Skipped } from './context.ts';
export { isNonRetryable, nonRetryable, retryAfter, retryAfterOf } from './errors.ts';
export { type HandlerHookOptions, type Hooks, isNoBinding } from './hooks.ts';
export type { Emitted, Listener, ListenerContext } from './context.ts';
export { openUpload, readUpload, type Upload } from './uploads.ts';
