import type { Connection } from '@temporalio/client';
import { type Failure, FAILURES } from '../common/failure.ts';
import type { HookBinder } from '../host/hooks.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from '../telemetry/log.ts';
import { hookQueueOf } from '../temporal/names.ts';
import type { TemporalServer } from '../temporal/server.ts';

const LOOK_UP_WITHIN_MS = 2000;

interface BinderParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly temporal: Temporal;
}

/** Sends every hook to the platform, which knows whether it is bound. Undefined without Temporal. */
export async function platformBinder(parts: BinderParts, instance: string): Promise<HookBinder | undefined> {
  const link = await parts.temporal.linked;
  if (!link) return undefined;
  const { service } = parts.settings;
  const taskQueue = hookQueueOf(service);
  const endpoint = new NexusEndpoint(link.server, service, parts.log);
  const route: HookBinder['route'] = async ({ hook, input, timeoutMs, metadata, trace }) => {
    if (await endpoint.isMissing()) return { outcome: noEndpoint(service) };
    const call = {
      hook: `${service}.${hook}`,
      instance,
      payload: Buffer.from(input).toString('base64'),
      trace,
      deadline: `${(timeoutMs / 1000).toFixed(3)}s`,
      // An older platform lacks this field, and refuses a key that it does not know.
      metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
    };
    return { workflowType: 'backplane.CallHook.v1', taskQueue, argument: JSON.stringify(call), quotesIntegers: true };
  };
  const code = await link.ownBundle();
  await link.sideWorkers.set('hooks', { taskQueue, workflowBundle: { code }, maxCachedWorkflows: 500 });
  return { route };
}

/** Retryable, since the platform may be about to create it. An optional hook fails too: it may well be bound. */
function noEndpoint(service: string): Failure {
  const remedy = `the platform creates it from the service's manifest, so check that it runs and has found this host`;
  return { code: 'temporal-error', message: `Temporal has no Nexus endpoint "${service}"; ${remedy}` };
}

/**
 * A workflow cannot learn that an endpoint is missing: Temporal fails the task that names it, again and again until the
 * run times out. So the host asks before each call.
 */
class NexusEndpoint {
  readonly #server: TemporalServer;
  readonly #name: string;
  readonly #log: Logger;
  /** Shared by the calls that come while it is under way. */
  #lookUp: Promise<boolean> | undefined;
  #mayList = true;

  constructor(server: TemporalServer, name: string, log: Logger) {
    this.#server = server;
    this.#name = name;
    this.#log = log;
  }

  /** False if Temporal does not say, so that the look-up never fails a call that would have worked. */
  async isMissing(): Promise<boolean> {
    if (!this.#mayList) return false;
    return (this.#lookUp ??= this.#ask().finally(() => (this.#lookUp = undefined)));
  }

  async #ask(): Promise<boolean> {
    const server = this.#server;
    const { operatorService } = server.client.connection as Connection;
    try {
      const { endpoints } = await server.client.withDeadline(Date.now() + LOOK_UP_WITHIN_MS, () =>
        operatorService.listNexusEndpoints({ name: this.#name }),
      );
      return endpoints.length === 0;
    } catch (error) {
      const { code, message } = server.failureOf(error);
      this.#mayList = FAILURES[code].retryable;
      if (!this.#mayList)
        this.#log.warn(
          'Nexus endpoints cannot be listed, so a hook times out if "%s" is missing. %s',
          this.#name,
          message,
        );
      return false;
    }
  }
}
