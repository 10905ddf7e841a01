export type * from '../resources/listings.ts';
export { CallError } from '../common/failure.ts';
export type { FailureCode } from '../common/failure.ts';
export type { HostOptions } from '../settings/settings.ts';
export { type Host, type HostCallOptions, startHost, type StartOptions } from './host.ts';
