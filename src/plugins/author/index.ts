export type { TraceContext } from '../../envelope/trace.ts';
export type { Upstream } from '../../common/upstream.ts';
export { pascalCase } from '../plugin.ts';
export { parseSize } from '../../common/quantities.ts';
export type {
  Context,
  Emitted,
  Handler,
  Info,
  Listener,
  ListenerContext,
  Log,
  PluginContext,
  State,
} from './context.ts';
export type { DescribeContext, DescribedActivity, Description, Skipped } from './context.ts';
export { isNonRetryable, nonRetryable, retryAfter, retryAfterOf, withUpstream } from './errors.ts';
export { type HandlerHookOptions, type Hooks, isNoBinding } from './hooks.ts';
export { openUpload, readUpload, saveUpload } from './uploads.ts';
export type { SaveOptions, Upload, UploadContent, UploadRange } from './uploads.ts';
export { type ActivityOptions, defineActivity, type DefinedActivity, type Inferred } from './define.ts';
