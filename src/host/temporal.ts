import type { WorkflowStartOptions } from '@temporalio/client';
import { CallError, type Failure, isFailure, type Outcome, refuse } from '../common/failure.ts';
import type { Activity } from '../plugins/plugin.ts';
import type { Readiness } from '../resources/listings.ts';
import type { TemporalServer } from '../temporal/server.ts';
import type { DurableCalls, DurableRequest } from './durable/calls.ts';
import type { LinkParts, TemporalLink } from './temporal-link.ts';

const NO_TEMPORAL: Failure = {
  code: 'temporal-unavailable',
  message: 'this host has no Temporal, so it takes only direct calls, such as those of "riser call --direct"',
};

/** A host's way to Temporal. Every host has one, and the SDK is loaded only when `connect` finds a server to use. */
export class Temporal {
  /** Resolves with `link` once `connect` has made it, which may be after the first load has begun. */
  readonly linked: Promise<TemporalLink | undefined>;
  readonly #parts: LinkParts;
  #link: TemporalLink | undefined;
  #durable: DurableCalls | undefined;
  #onLinked: (link: TemporalLink | undefined) => void = () => {};

  constructor(parts: LinkParts) {
    this.#parts = parts;
    this.linked = new Promise((resolve) => (this.#onLinked = resolve));
  }

  get link(): TemporalLink | undefined {
    return this.#link;
  }

  get state(): Readiness['temporal'] {
    if (this.#parts.settings.temporal === false) return 'off';
    return this.#link?.capabilities ? 'connected' : 'disconnected';
  }

  /** Starts the link, if the host has a Temporal. No task is taken until `loaded` resolves. */
  async connect(loaded: Promise<void>, temporal = this.#parts.settings.temporal): Promise<void> {
    try {
      if (temporal === false) return;
      const { TemporalLink } = await import('./temporal-link.ts');
      const { DurableCalls } = await import('./durable/calls.ts');
      const settings = { ...this.#parts.settings, temporal };
      this.#link = new TemporalLink({ ...this.#parts, settings });
      this.#durable = new DurableCalls(this.#link, this.#parts.registry, settings.service);
      this.#link.start(loaded);
    } finally {
      this.#onLinked(this.#link);
    }
  }

  /** The server. Throws a `CallError` unless it can be reached. */
  server(): TemporalServer {
    const link =
      this.#link ?? refuse('temporal-unavailable', 'this host has no Temporal, so it has no runs and no schedules');
    if (!link.capabilities) throw new CallError(link.failure);
    return link.server;
  }

  /** As `TemporalServer.fitId`, in any state. */
  fitId(id: string): string {
    return this.#link?.server.fitId(id) ?? id;
  }

  /** For a request that needs Temporal, and may have come before the host's first connection. */
  async awaitFirstTry(): Promise<void> {
    const link = await this.linked;
    await link?.tried;
  }

  /** A durable call. Without Temporal it fails: it is never run as a direct call instead. */
  async run(activity: Activity, request: DurableRequest, signal?: AbortSignal): Promise<Outcome> {
    const attributes = { 'riser.activity': activity.name, 'riser.key': request.key };
    const span = this.#parts.tracer?.serve(`StartActivity:${activity.name}`, request.trace, attributes);
    const traced = span ? { ...request, trace: span.trace } : request;
    const outcome = (await this.#durable?.run(activity, traced, signal)) ?? NO_TEMPORAL;
    span?.end(isFailure(outcome) ? outcome : undefined);
    return outcome;
  }

  async runWorkflow(type: string, options: WorkflowStartOptions, signal?: AbortSignal): Promise<Outcome> {
    return this.#durable?.runWorkflow(type, options, signal) ?? NO_TEMPORAL;
  }

  async awaitWorkflow(id: string, signal?: AbortSignal): Promise<Outcome> {
    return this.#durable?.awaitWorkflow(id, signal) ?? NO_TEMPORAL;
  }

  /** Resolves when no caller waits for a durable call. */
  async idle(): Promise<void> {
    await this.#durable?.idle();
  }
}
