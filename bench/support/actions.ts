import { setTimeout as sleep } from 'node:timers/promises';

/** The server publishes its counters once a second. */
const PUBLISHED_WITHIN_MS = 1500;

/** Temporal Cloud bills these requests, and the `action` metric leaves them out. */
const UNCOUNTED = ['StartActivityExecution'];

/** By the type of the action. */
export type Actions = ReadonlyMap<string, number>;

/** Reads the actions of the namespace `default` from a Temporal server's Prometheus endpoint. */
export class ActionMeter {
  readonly #url: string;

  constructor(port: number) {
    this.#url = `http://127.0.0.1:${port}/metrics`;
  }

  /** The actions of some work, with those that follow until the server is quiet. */
  async of(work: () => Promise<unknown>): Promise<Actions> {
    const before = await this.#whenQuiet();
    await work();
    return since(before, await this.#whenQuiet());
  }

  /** The actions in a span of time. */
  async during(ms: number): Promise<Actions> {
    await sleep(PUBLISHED_WITHIN_MS);
    const before = await this.#read();
    await sleep(ms);
    return since(before, await this.#read());
  }

  /** For what repeats by itself: the actions from just after one turn until just after the one that `turns` waits for. */
  async between(turns: () => Promise<unknown>): Promise<Actions> {
    await sleep(PUBLISHED_WITHIN_MS);
    const before = await this.#read();
    await turns();
    await sleep(PUBLISHED_WITHIN_MS);
    return since(before, await this.#read());
  }

  async #whenQuiet(): Promise<Actions> {
    for (let last = await this.#read(); ;) {
      await sleep(PUBLISHED_WITHIN_MS);
      const now = await this.#read();
      if (totalOf(now) === totalOf(last)) return now;
      last = now;
    }
  }

  async #read(): Promise<Actions> {
    const text = await (await fetch(this.#url)).text();
    const actions = new Map<string, number>();
    for (const [, metric, labels = '', count] of text.matchAll(/^(action|service_requests)\{(.*)\} (\S+)$/gm)) {
      const label = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`).exec(labels)?.[1] ?? '';
      const type = label(metric === 'action' ? 'action_type' : 'operation');
      const isCounted = metric === 'action' || (label('service_name') === 'frontend' && UNCOUNTED.includes(type));
      if (isCounted && label('namespace') === 'default') actions.set(type, (actions.get(type) ?? 0) + Number(count));
    }
    return actions;
  }
}

export function totalOf(actions: Actions): number {
  return [...actions.values()].reduce((total, count) => total + count, 0);
}

function since(before: Actions, after: Actions): Actions {
  const added = [...after].map(([type, count]) => [type, count - (before.get(type) ?? 0)] as const);
  return new Map(added.filter(([, count]) => count > 0));
}
