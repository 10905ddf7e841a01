// The activities of a service that an operator has paused. They are one shared value in Temporal, as those of
// `ctx.state` are: written under a lock, and read from a history, which needs no worker and is not billed.
import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { refuse } from '../common/failure.ts';
import type { Place } from '../plugins/state/place.ts';
import { SharedValue } from '../plugins/state/shared-value.ts';
import { TemporalPlace } from '../plugins/state/temporal.ts';
import { groupPauses, type Pause, type PauseGroup } from '../resources/backlogs.ts';
import type { Logger } from '../telemetry/log.ts';
import { clients } from '../temporal/connection.ts';
import { grpcCauseOf, reasonOf, type TemporalServer } from '../temporal/server.ts';

/** A host keeps no copy in its state folder, which could bring back a pause that its command reported as failed. */
const NO_COPY: Place = {
  read: async () => undefined,
  write: async () => {},
  lock: async () => randomUUID(),
  holder: async () => undefined,
  renew: async () => {},
  unlock: async () => {},
};

export class Pauses {
  readonly #closing: AbortSignal;
  readonly #log: Logger;
  readonly #place: Place;
  readonly #listeners = new Set<() => void>();
  /** Readings are taken one at a time, so an older never overtakes a newer. */
  readonly #inTurn = pLimit(1);
  #byActivity = new Map<string, Pause>();
  #text: string | undefined;
  #hasAsked = false;
  #fault: string | undefined;

  constructor(server: Pick<TemporalServer, 'client' | 'closing'>, service: string, log: Logger) {
    this.#closing = server.closing;
    this.#log = log;
    // The host's own client passes payloads on as they are, and an entry is text.
    const { connection, options } = server.client;
    const { namespace, identity, loadedDataConverter } = options;
    const dataConverter = { payloadCodecs: loadedDataConverter.payloadCodecs };
    const client = new clients.Client({ connection, namespace, identity, dataConverter });
    this.#place = new TemporalPlace(client, service, 'pauses');
  }

  /** As last read, by the activity's name. */
  get all(): Pause[] {
    return [...this.#byActivity.values()].sort((a, b) => (a.activity < b.activity ? -1 : 1));
  }

  has(activity: string): boolean {
    return this.#byActivity.has(activity);
  }

  /** The listener is called once `has` gives the new answers. Gives the function that removes it. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /**
   * For the link's watch. It rejects only until Temporal has answered once, so that no worker polls before that. A
   * value that cannot be read, such as one sealed with a lost key, must not stop the whole service.
   */
  async follow(): Promise<void> {
    try {
      await this.refresh();
      this.#fault = undefined;
    } catch (error) {
      const isUnanswered = grpcCauseOf(error) !== undefined || this.#closing.aborted;
      if (isUnanswered && !this.#hasAsked) throw error;
      const reason = reasonOf(error);
      if (!isUnanswered && reason !== this.#fault) {
        this.#fault = reason;
        this.#log.error('the paused activities cannot be read, so this host keeps to those that it knows: %s', reason);
      }
    }
    this.#hasAsked = true;
  }

  refresh(): Promise<void> {
    return this.#inTurn(async () => {
      const text = (await this.#place.read())?.value;
      if (text === this.#text) return;
      const before = this.#byActivity;
      this.#byActivity = new Map(pausesIn(text).map((pause) => [pause.activity, pause]));
      this.#text = text;
      const paused = [...this.#byActivity.keys()].filter((activity) => !before.has(activity));
      const resumed = [...before.keys()].filter((activity) => !this.has(activity));
      if (paused.length > 0) this.#log.info({ activities: paused }, 'durable calls are paused');
      if (resumed.length > 0) this.#log.info({ activities: resumed }, 'durable calls are resumed');
      for (const listener of this.#listeners) listener();
    });
  }

  /**
   * Applies `change` to the latest pauses, again if another command gets in between, and stores nothing if it changes
   * nothing. This host follows before it resolves.
   */
  async update(change: (pauses: readonly Pause[]) => readonly Pause[]): Promise<void> {
    for (;;) {
      await this.refresh();
      const seen = this.#text;
      const next = textOf(change(pausesIn(seen)));
      if (next === textOf(pausesIn(seen))) return;
      if (await this.#replace(seen, next)) return this.refresh();
    }
  }

  /** False if the value is no longer `seen`. A write that fails is not tried again behind the operator's back. */
  async #replace(seen: string | undefined, next: string): Promise<boolean> {
    const quiet = (): void => {};
    let isMade = false;
    let isStored = true;
    const value = new SharedValue({
      folder: NO_COPY,
      lastRead: NO_COPY,
      temporal: this.#place,
      log: { debug: quiet, info: quiet, warn: quiet, error: () => void (isStored = false) },
      stopping: AbortSignal.abort(),
    });
    await value.replace(seen, () => {
      isMade = true;
      return next;
    });
    await value.close();
    if (isStored) return isMade;
    const message = 'no reply came from Temporal, so the command may have taken effect; it is safe to repeat';
    return refuse('outcome-unknown', message);
  }
}

function pausesIn(text: string | undefined): Pause[] {
  const stored = JSON.parse(text ?? '[]') as PauseGroup[];
  return stored.flatMap(({ activities, ...rest }) => activities.map((activity) => ({ activity, ...rest })));
}

function textOf(pauses: readonly Pause[]): string {
  return JSON.stringify(groupPauses(pauses));
}
