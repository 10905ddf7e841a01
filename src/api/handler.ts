// What the handlers of the operator's port are given. `resources/routes.ts` has their routes.
import type { FastifyReply, FastifyRequest } from 'fastify';
import type * as z from 'zod';
import type { Manifests } from '../backplane/manifests.ts';
import type { Flows } from '../flows/flows.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { Loader } from '../host/loading/loader.ts';
import type { Registry } from '../host/registry.ts';
import type { HostContext } from '../host/running-plugin.ts';
import type { Temporal } from '../host/temporal.ts';
import type { BacklogReader } from '../operations/backlogs.ts';
import type { Readiness, StoreStatus } from '../resources/listings.ts';
import type { Group, Params, Route, ROUTES } from '../resources/routes.ts';

/** What the operator's port is given of its host. */
export interface ApiParts extends HostContext {
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly loader: Loader;
  readonly temporal: Temporal;
  readonly readiness: () => Readiness;
  readonly storeStatus: () => StoreStatus;
  /** Undefined while the project has no flows, and none is active. */
  readonly flows: () => Promise<Flows | undefined>;
  readonly manifests: Manifests;
  readonly backlogs: BacklogReader;
}

/** One request, as its handler sees it. */
export interface Exchange<Path extends string = string> {
  readonly parts: ApiParts;
  readonly params: Params<Path>;
  readonly body: Buffer;
  readonly request: FastifyRequest;
  readonly reply: FastifyReply;
  /** The query string, or the body's JSON. What does not fit the format is refused as `bad-request`. */
  readonly queryAs: <T>(format: z.ZodType<T>) => T;
  readonly bodyAs: <T>(format: z.ZodType<T>) => T;
  /** The same for every repeat of a command with one `Idempotency-Key`, path and `more`. Undefined without a key. */
  readonly requestId: (...more: Buffer[]) => string | undefined;
  /** Gives a signal that aborts when the caller's connection closes. */
  readonly closeSignal: () => AbortSignal;
}

/**
 * Returns the value to answer with as JSON, or nothing for a 204, and throws a `CallError` to refuse. For any other
 * answer it uses `reply` itself.
 */
export type Handler<Path extends string = string> = (exchange: Exchange<Path>) => unknown;

/** A handler for each route of a group. */
export type Handlers<Name extends Group> = {
  readonly [Key in keyof (typeof ROUTES)[Name]]: (typeof ROUTES)[Name][Key] extends Route<infer Path>
    ? Handler<Path>
    : never;
};
