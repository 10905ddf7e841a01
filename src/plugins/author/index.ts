export type { Context, Handler, Info, Log, PluginContext } from './context.ts';
export { isNonRetryable, nonRetryable, retryAfter, retryAfterOf } from './errors.ts';
