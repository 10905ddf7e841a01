export { CallError } from '../envelope/call-error.ts';
export type { FailureCode } from '../envelope/failure.ts';
export { type CallOptions, Client, createClient } from './client.ts';
export { ConnectionError, type ConnectionOptions } from './connection.ts';
export type * from './listings.ts';
export type { CallerContracts } from './payloads.ts';
export { createTypedClient, type TypedClient } from './typed-client.ts';
