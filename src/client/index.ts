export { CallError, type FailureCode } from '../common/failure.ts';
export type { Upstream } from '../common/upstream.ts';
export type * from '../resources/audit.ts';
export type * from '../resources/flows.ts';
export type * from '../resources/listings.ts';
export type * from '../resources/runs.ts';
export type * from '../resources/schedules.ts';
export {
  type CallOptions,
  Client,
  createClient,
  createTypedClient,
  type FlowsClient,
  type TypedClient,
} from './client.ts';
export { ConnectionError, type ConnectionOptions } from './connection.ts';
export type { CallerContracts } from './payloads.ts';
