// Builds the parts that every kind of host has: a server, an embedded one, `riser check` and the test kit.
import { within } from '../common/timers.ts';
import { Dispatcher, type HookAnswerer } from '../host/dispatcher.ts';
import type { HookBinder } from '../host/hooks.ts';
import { LifeCycle } from '../host/life-cycle.ts';
import { Limits } from '../host/limits/limits.ts';
import { Loader, type PluginCheck } from '../host/loading/loader.ts';
import type { JointCheck } from '../host/loading/selection.ts';
import { Registry } from '../host/registry.ts';
import type { HostContext } from '../host/running-plugin.ts';
import type { LinkParts } from '../host/temporal-link.ts';
import { Temporal } from '../host/temporal.ts';
import { PluginEnvironment } from '../plugins/config.ts';
import { Audit } from '../store/audit.ts';
import { FileStore } from '../store/files.ts';
import { openStore, storeAccessOf } from '../store/open.ts';
import type { WorkflowParts } from '../workflows/worker.ts';

/** How long a stopping host tries to tell Temporal of the attempts that it gave up. */
const REPORT_FAILURES_MS = 5000;
/** Likewise of the places under limits that it has left, which would otherwise come free when their lease ends. */
const FREE_PLACES_MS = 2000;
/** And how long it tries to claim the files that its last calls named. */
const CLAIM_FILES_MS = 2000;

/** What a kind of host adds. The functions are asked at each use, so they may reach parts that start later. */
export interface Additions {
  readonly hookBinders?: () => readonly HookBinder[];
  readonly queueGate?: LinkParts['queueGate'];
  readonly checks?: readonly PluginCheck[];
  readonly jointChecks?: readonly JointCheck[];
}

export interface Parts extends HostContext, WorkflowParts {
  readonly lifeCycle: LifeCycle;
  readonly environment: PluginEnvironment;
  readonly limits: Limits;
  readonly loader: Loader;
}

/** What a host has before its parts. */
export type Surroundings = Omit<HostContext, 'store' | 'files' | 'audit'>;

export function wire(surroundings: Surroundings, additions: Additions = {}): Parts {
  const { settings, metrics } = surroundings;
  const store = openStore(storeAccessOf(settings));
  const files = new FileStore(store, settings, () => temporal.link?.server.namespace ?? '', metrics.exceeded);
  const context: HostContext = { ...surroundings, store, files, audit: new Audit(store, settings.service) };
  const { hookBinders = () => [], checks = [], jointChecks = [] } = additions;
  const lifeCycle = new LifeCycle();
  const registry = new Registry();
  const environment = new PluginEnvironment(settings.env);
  const answerHook: HookAnswerer = async (plugin, request, signal) =>
    (await import('../workflows/hooks.ts')).callHookForHandler(parts, plugin, request, signal);
  const gate = (): Limits | undefined => (context.purpose ? undefined : limits);
  const dispatcher: Dispatcher = new Dispatcher({ ...context, registry, lifeCycle, answerHook, gate });
  const ownBundle = async (): Promise<string> => (await import('./workflows/bundle.ts')).ownBundle(settings.cacheDir);
  const temporal: Temporal = new Temporal({
    ...context,
    registry,
    dispatcher,
    ownBundle,
    queueGate: additions.queueGate,
  });
  const limits = new Limits({ ...context, registry, dispatcher, temporal });
  const loader = new Loader({ ...context, registry, environment, checks, jointChecks });
  if (gate()) loader.onLoaded(async () => limits.follow());
  loader.onLoaded(async () => lifeCycle.advanceTo('serving'));
  const loadAgainWhen = loader.loadAgainWhen.bind(loader);
  const host = { lifeCycle, registry, environment, dispatcher, temporal, limits, loader };
  const parts: Parts = { ...context, ...host, hookBinders, loadAgainWhen };
  return parts;
}

/** Ends intake, tells handlers, lets calls finish for the drain time, fails the rest, and tears every plugin down. */
export async function stopPlugins(parts: Parts, drainMs = parts.settings.drainMs): Promise<void> {
  const { lifeCycle, limits, loader, registry, temporal } = parts;
  lifeCycle.advanceTo('draining');
  const answered = temporal.link?.stopPolling();
  const drained = limits.drain();
  await loader.close();
  const plugins = registry.running;
  for (const plugin of plugins) plugin.announceStop();

  await within(drainMs, Promise.all([answered, drained, temporal.idle(), ...plugins.map((plugin) => plugin.idle())]));
  const stopping = { code: 'stopping', message: 'the host stopped before the handler finished' } as const;
  for (const plugin of plugins) plugin.cancelAll(stopping);

  await within(FREE_PLACES_MS, limits.close());
  const unlinked = Promise.all([temporal.link?.close(), limits.stopWorker()]);
  await Promise.all([within(REPORT_FAILURES_MS, unlinked), ...plugins.map((plugin) => plugin.close())]);
  await Promise.all([temporal.idle(), within(CLAIM_FILES_MS, parts.files.idle())]);
  lifeCycle.advanceTo('stopped');
}
