import type { Manifests } from '../backplane/manifests.ts';
import type { Flows } from '../flows/flows.ts';
import type { Dispatcher } from '../host/dispatcher.ts';
import type { Loader } from '../host/loading/loader.ts';
import type { Registry } from '../host/registry.ts';
import type { HostContext } from '../host/running-plugin.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Readiness } from '../resources/listings.ts';

/** What the operator's port is given of its host. */
export interface ApiParts extends HostContext {
  readonly registry: Registry;
  readonly dispatcher: Dispatcher;
  readonly loader: Loader;
  readonly temporal: Temporal;
  readonly readiness: () => Readiness;
  /** Undefined while the project has no flows, and none is active. */
  readonly flows: () => Promise<Flows | undefined>;
  readonly manifests: () => Promise<Manifests>;
}
