export type * from '../resources/listings.ts';
export { CallError } from '../envelope/failure.ts';
export type { FailureCode } from '../envelope/failure.ts';
export type { HostOptions } from '../settings/settings.ts';
export { type Host, type HostCallOptions, startHost, type StartOptions } from './host.ts';
