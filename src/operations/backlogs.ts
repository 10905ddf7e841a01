// Reads what waits in a service. Temporal is asked only when somebody looks, and nobody waits long for its answer.
import { remember } from '../common/memo.ts';
import { within } from '../common/timers.ts';
import type { Held, Limits } from '../host/limits/limits.ts';
import type { Registry } from '../host/registry.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Backlogs, LimitBacklog, QueueBacklog } from '../resources/backlogs.ts';
import type { Settings } from '../settings/settings.ts';
import { flowQueueOf } from '../temporal/names.ts';
import { describeQueue, type TaskKind } from '../temporal/requests.ts';

const FRESH_MS = 5000;
const PATIENCE_MS = 1000;
/** An answer that came too late for one scrape serves the next. */
const USABLE_MS = 90_000;

interface BacklogParts {
  readonly settings: Settings;
  readonly registry: Registry;
  readonly temporal: Temporal;
  readonly limits: Limits;
  readonly hasFlows: () => boolean;
}

export class BacklogReader {
  readonly #parts: BacklogParts;
  readonly #queues = new Recent<QueueBacklog[]>();
  readonly #limits = new Recent<LimitBacklog[]>();

  constructor(parts: BacklogParts) {
    this.#parts = parts;
  }

  /** Never rejects. */
  async read(): Promise<Backlogs> {
    const { link, state } = this.#parts.temporal;
    const now = new Date().toISOString();
    if (state === 'off') return { at: now, queues: [], limits: this.#heldForLimits(), pauses: [] };
    if (!link?.capabilities) return { at: now, pauses: link?.pauses.all ?? [] };
    const [queues, lines] = await Promise.all([
      this.#queues.get(() => this.#readQueues(link)),
      this.#limits.get(() => this.#readLimits()),
    ]);
    return {
      at: queues?.at ?? now,
      queues: queues && [...queues.value, ...this.#heldForThreads()],
      limits: lines?.value,
      pauses: link.pauses.all,
    };
  }

  #readQueues(link: TemporalLink): Promise<QueueBacklog[]> {
    const { settings, registry, hasFlows } = this.#parts;
    const { service } = settings;
    // Where no host runs workflows, a stray one would ask for more hosts for ever.
    const hasWorkflows = registry.running.some(({ build }) => build.workflows);
    const lanes = link.lanes.queues().filter(({ queue }) => queue !== service);
    const both: TaskKind[] = ['activity', 'workflow'];
    return Promise.all([
      backlogOf(link, { kind: 'service', queue: service }, hasWorkflows ? both : ['activity']),
      ...lanes.map(({ queue, groups }) =>
        backlogOf(link, { kind: 'lane', queue, plugin: groups[0]?.split('/')[0] }, ['activity']),
      ),
      ...(hasFlows() ? [backlogOf(link, { kind: 'flows', queue: flowQueueOf(service) }, both)] : []),
    ]);
  }

  async #readLimits(): Promise<LimitBacklog[]> {
    return (await this.#parts.limits.lines()).map(({ limit, owner, waiting, running, oldestAt }) => ({
      limit,
      owner,
      waiting,
      running: limit === 'maxRunning' ? running : undefined,
      oldestAt: oldestAt === undefined ? undefined : new Date(oldestAt).toISOString(),
    }));
  }

  /** A host without Temporal keeps its limits by itself. */
  #heldForLimits(): LimitBacklog[] {
    return this.#parts.limits
      .held()
      .flatMap((held) =>
        held.limit === 'concurrency'
          ? []
          : { limit: held.limit, owner: held.activity, ...countOf([held]), isOfHost: true },
      );
  }

  /** A limited call that has its turn waits in the host for its plugin's `concurrency`, which more hosts add to. */
  #heldForThreads(): QueueBacklog[] {
    const byPlugin = new Map<string | undefined, Held[]>();
    for (const held of this.#parts.limits.held())
      if (held.limit === 'concurrency')
        remember(byPlugin, this.#parts.registry.find(held.activity)?.plugin.name, () => []).push(held);
    return [...byPlugin].map(([plugin, all]) => ({
      kind: 'host',
      queue: 'host',
      plugin,
      ...countOf(all),
      isOfHost: true,
    }));
  }
}

function countOf(all: readonly Held[]): Pick<QueueBacklog, 'waiting' | 'oldestAt'> {
  const oldestAt = new Date(Math.min(...all.map((held) => held.oldestAt))).toISOString();
  return { waiting: all.reduce((sum, { calls }) => sum + calls, 0), oldestAt };
}

async function backlogOf(
  { server }: TemporalLink,
  named: Pick<QueueBacklog, 'kind' | 'queue' | 'plugin'>,
  kinds: readonly TaskKind[],
): Promise<QueueBacklog> {
  const answers = await Promise.all(kinds.map((kind) => describeQueue(server, named.queue, kind)));
  let [waiting, ageMs] = [0, 0];
  for (const { stats } of answers) {
    const count = Number(stats?.approximateBacklogCount ?? 0);
    if (count <= 0) continue;
    const { seconds, nanos } = stats?.approximateBacklogAge ?? {};
    waiting += count;
    ageMs = Math.max(ageMs, Number(seconds ?? 0) * 1000 + (nanos ?? 0) / 1e6);
  }
  return { ...named, waiting, oldestAt: waiting > 0 ? new Date(Date.now() - ageMs).toISOString() : undefined };
}

/** An answer that is shared by all who look, with one request for it under way at most. */
export class Recent<Value> {
  #last: { readonly value: Value; readonly at: string } | undefined;
  #isAsking = false;
  #endedAt = -Infinity;
  #patience: Promise<void> | undefined;

  /** Undefined if no answer has come lately. Only the first moments of a request hold anybody up. */
  async get(ask: () => Promise<Value>): Promise<{ readonly value: Value; readonly at: string } | undefined> {
    if (!this.#isAsking && Date.now() - this.#endedAt >= FRESH_MS) this.#patience = within(PATIENCE_MS, this.#ask(ask));
    await this.#patience;
    return this.#last && Date.now() - Date.parse(this.#last.at) < USABLE_MS ? this.#last : undefined;
  }

  async #ask(ask: () => Promise<Value>): Promise<void> {
    this.#isAsking = true;
    this.#last = await ask().then(
      (value) => ({ value, at: new Date().toISOString() }),
      () => undefined,
    );
    this.#isAsking = false;
    this.#endedAt = Date.now();
  }
}
