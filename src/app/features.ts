// The features that a host loads only once its project uses them. Until then they start no port and no worker.
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { GrpcParts, GrpcServer } from '../backplane/grpc/server.ts';
import { Manifests } from '../backplane/manifests.ts';
import { platformBinder } from '../backplane/nexus-hooks.ts';
import type { Registration } from '../backplane/registration.ts';
import { CallError } from '../common/failure.ts';
import { lazy, remember } from '../common/memo.ts';
import type { Problem } from '../common/problem.ts';
import type { History } from '../contracts/history.ts';
import type { FlowParts, Flows } from '../flows/flows.ts';
import type { HookBinder } from '../host/hooks.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { consulIdOf } from '../settings/platform.ts';
import type { WorkflowParts, WorkflowWorker } from '../workflows/worker.ts';
import type { Parts } from './wiring.ts';

const RETRY_MS = 1000;

/** Starts the worker for plugins' workflows when a load first meets one, or the removal of one. */
export class WorkflowsOnDemand {
  readonly #parts: WorkflowParts;
  #worker: Promise<WorkflowWorker | undefined> | undefined;
  #recorded: { history: History; byPlugin: Map<string, string[]> } | undefined;

  constructor(parts: WorkflowParts) {
    this.#parts = parts;
  }

  async check(plugin: RunningPlugin, folder: string, history: History): Promise<readonly Problem[]> {
    if (this.#recorded?.history !== history) this.#recorded = { history, byPlugin: recordedWorkflows(history) };
    const recorded = this.#recorded.byPlugin.get(plugin.name) ?? [];
    const serving = this.#parts.registry.entries.find((entry) => entry.folder === folder)?.running;
    if (!plugin.build.workflows && !serving?.build.workflows && recorded.length === 0) return [];
    return (await (this.#worker ??= this.#start()))?.check(plugin, folder, recorded) ?? [];
  }

  async follow(): Promise<void> {
    const worker = await this.#worker;
    await worker
      ?.follow()
      .catch((error: unknown) => this.#parts.log.error({ err: error }, 'the workflows cannot be brought up to date'));
  }

  async #start(): Promise<WorkflowWorker | undefined> {
    const link = await this.#parts.temporal.linked;
    return link && new (await import('../workflows/worker.ts')).WorkflowWorker(this.#parts, link);
  }
}

/** The workflows that each plugin was the last to declare, retired ones included. */
function recordedWorkflows(history: History): Map<string, string[]> {
  const byPlugin = new Map<string, string[]>();
  for (const name of history.activities()) {
    const newest = history.revisionsOf(name).at(-1);
    if (newest?.contract.kind?.startsWith('workflow')) remember(byPlugin, newest.plugin, () => []).push(name);
  }
  return byPlugin;
}

/**
 * Starts the flows at the first load that finds a `flows/` folder. A deploy that deletes the last flow deletes the folder
 * too, so they also start if Temporal says that some are active.
 */
export class FlowsOnDemand {
  /** Resolves once Temporal, if the host has one, has said whether flows are active. */
  readonly settled: Promise<void>;
  readonly #parts: Omit<FlowParts, 'secrets'>;
  readonly #inTurn = pLimit(1);
  #flows: Flows | undefined;
  #areSomeActive = false;

  constructor(parts: Omit<FlowParts, 'secrets'>) {
    this.#parts = parts;
    this.settled = this.#lookForActive().catch((error: unknown) =>
      parts.log.error({ err: error }, 'this host cannot follow the active flows: %s', (error as Error).message),
    );
  }

  get started(): Flows | undefined {
    return this.#flows;
  }

  follow(): Promise<void> {
    return this.#inTurn(async () => {
      const isNeeded = this.#areSomeActive || existsSync(this.#parts.settings.flowsDir);
      if (isNeeded && !this.#parts.lifeCycle.stopping.aborted) this.#flows ??= await this.#start();
      await this.#flows?.load();
    });
  }

  close(): Promise<void> {
    return this.#inTurn(async () => this.#flows?.close());
  }

  async #start(): Promise<Flows> {
    const [{ Flows }, { runSecrets }] = await Promise.all([
      import('../flows/flows.ts'),
      import('../operations/runs/reader.ts'),
    ]);
    return Flows.start({ ...this.#parts, secrets: runSecrets(this.#parts) }).catch((error: Error) => {
      // At the first load this ends the host. A later one leaves it serving its plugins, and the next tries again.
      throw new CallError({ code: 'internal', message: `the flows cannot start: ${error.message}` });
    });
  }

  async #lookForActive(): Promise<void> {
    const { temporal, settings, lifeCycle } = this.#parts;
    const link = await temporal.linked;
    await link?.connected;
    while (link && !this.#flows && !lifeCycle.stopping.aborted) {
      const { StateStore } = await import('../flows/activation/state.ts');
      try {
        this.#areSomeActive = (await new StateStore(link.server, settings.service).activations()).length > 0;
        break;
      } catch (error) {
        if (!(error as CallError).retryable) throw error;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    if (this.#areSomeActive) await this.follow();
  }
}

/** A host's part in a backplane installation. The gRPC port and Consul's client are loaded only if configured. */
export class BackplaneOnDemand {
  readonly manifests: Manifests;
  readonly #parts: Parts & GrpcParts;
  readonly #listening = lazy(() => this.#listen());
  readonly #nexus = lazy(async () => {
    const { service, platform } = this.#parts.settings;
    // The id depends on the port, which may be any free one. `listen` reports one that cannot be opened.
    await this.#listening().catch(() => {});
    return platformBinder(this.#parts, consulIdOf(service, platform, this.grpcPort));
  });
  #grpc: GrpcServer | undefined;
  #registration: Registration | undefined;

  constructor(parts: Parts & GrpcParts) {
    this.manifests = new Manifests(parts);
    this.#parts = parts;
  }

  /** Undefined unless hooks are sent to the platform. */
  get hookBinder(): HookBinder | undefined {
    if (!this.#parts.settings.platform.sendsHooks) return undefined;
    return { route: async (call) => (await this.#nexus())?.route(call) };
  }

  /** The worker for the platform's hooks starts with the first load that declares a hook. */
  async follow(): Promise<void> {
    this.#registration?.refresh();
    if (this.hookBinder && this.#parts.registry.hooks.size > 0) await this.#nexus();
  }

  get grpcPort(): number | undefined {
    return this.#grpc?.port;
  }

  get hasJoined(): boolean {
    return this.#registration !== undefined;
  }

  listen(): Promise<void> {
    return this.#listening();
  }

  async #listen(): Promise<void> {
    const { settings, log } = this.#parts;
    const { grpc } = settings.platform;
    if (!grpc) return;
    const { listenGrpc } = await import('../backplane/grpc/server.ts');
    this.#grpc = await listenGrpc(this.#parts, grpc);
    log.info({ host: grpc.host, port: this.#grpc.port }, 'gRPC port open');
  }

  /** Only a host that has started joins, so one that `--strict` refuses publishes nothing. It does not wait for Consul. */
  async join(): Promise<void> {
    const { consul, grpc } = this.#parts.settings.platform;
    if (!consul || !grpc || !this.#grpc) return;
    const { Registration } = await import('../backplane/registration.ts');
    this.#registration = new Registration({ ...this.#parts, manifests: this.manifests }, consul, {
      address: grpc.advertised,
      port: this.#grpc.port,
    });
  }

  markServing(): void {
    this.#registration?.markServing();
  }

  async leave(): Promise<void> {
    await this.#registration?.leave();
  }

  async close(): Promise<void> {
    await this.#grpc?.close();
  }
}
