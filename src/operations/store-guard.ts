// Tells a host that another host of its queue has a different store.
//
// Each host gives the id of its mark in a roll call, and looks for the others' marks in its own store. A missing mark
// counts only once its host is seen to live, since a host that has just ended is still on the roll. A host that has not
// written its mark, and one of release 0.1.0, cannot be judged.
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../common/timers.ts';
import type { LifeCycle } from '../host/life-cycle.ts';
import type { Supervision } from '../host/running-plugin.ts';
import type { StoreProblem } from '../resources/listings.ts';
import type { Settings } from '../settings/settings.ts';
import { instanceOf, type Logger } from '../telemetry/log.ts';
import { RollCall } from '../temporal/roll-call.ts';
import type { TemporalServer } from '../temporal/server.ts';
import { QueueRefusal } from './queue-guard.ts';
import type { StoreHealth } from './store-health.ts';

const ROUND_MS = { usual: 2000, inDoubt: 300 };
/** A host that has been silent this long has ended. One that is known to differ gets longer, so that a delay does not clear it. */
const SILENCE_MS = { inDoubt: 4000, different: 10_000 };
/** The end of a dead host's last poll moves its time once. */
const MOVES_OF_THE_LIVING = 2;
/** How long a round waits for the store, and how long `--strict` waits for a verdict. */
const WAIT_MS = { store: 2000, verdict: 10_000 };
const NAMED_HOSTS = 3;

/** The mark's id, whether the store is the host's state folder, the host, and the store. */
const ANSWER = /^1 ([\da-f]{24}) (state|given) (\S*) (.*)$/s;

interface Peer {
  readonly host: string;
  readonly store: string;
  readonly isStateFolder: boolean;
  at: number;
  moves: number;
  isSilent: boolean;
  /** Undefined until the store has said. */
  hasMarkHere?: boolean;
  search?: Promise<void>;
}

interface GuardParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly lifeCycle: LifeCycle;
  readonly supervision?: Supervision;
}

export class StoreGuard {
  /** Rejects with a `QueueRefusal` if the host must not start, and never resolves. */
  readonly refused: Promise<never>;
  readonly #parts: GuardParts;
  readonly #health: StoreHealth;
  #peers = new Map<string, Peer>();
  #refuse!: (refusal: QueueRefusal) => void;
  #admission: Promise<boolean> | undefined;
  #loggedStores = '';

  constructor(parts: GuardParts, health: StoreHealth) {
    this.#parts = parts;
    this.#health = health;
    this.refused = new Promise((_, reject) => (this.#refuse = reject));
    this.refused.catch(() => {});
  }

  get problems(): StoreProblem[] {
    const others = this.#present.filter(differs);
    return others.length > 0 ? [{ kind: 'different', message: this.#describe(others) }] : [];
  }

  /** Joins the roll call. Only with `--strict` does it wait for a verdict, and may give false. */
  admit(server: TemporalServer): Promise<boolean> {
    return (this.#admission ??= this.#admit(new RollCall(server, this.#parts.settings.service)));
  }

  get #present(): Peer[] {
    return [...this.#peers.values()].filter(({ isSilent }) => !isSilent);
  }

  async #admit(roll: RollCall): Promise<boolean> {
    const { settings, supervision } = this.#parts;
    if (!settings.strict || supervision?.afterCrash !== undefined) {
      void this.#follow(roll, () => {});
      return true;
    }
    // Hosts that each have a state folder of their own, and need no files, have always been able to share a queue.
    const stalls = (peer: Peer): boolean => !(peer.isStateFolder && settings.store === settings.stateDir);
    const verdict = new Promise<void>((resolve) => {
      void this.#follow(roll, () => {
        const peers = this.#present.filter(stalls);
        if (peers.some(differs) || !peers.some(isInDoubt)) resolve();
      }).then(resolve);
    });
    await within(WAIT_MS.verdict, verdict);
    const others = this.#present.filter(stalls).filter(differs);
    if (others.length === 0) return true;
    this.#refuse(new QueueRefusal(`Not starting, because --strict is set and ${this.#describe(others)}`));
    return false;
  }

  async #follow(roll: RollCall, onRound: () => void): Promise<void> {
    const { stopping } = this.#parts.lifeCycle;
    const answer = (): void => {
      if (!stopping.aborted) roll.answer(this.#ownAnswer());
    };
    stopping.addEventListener('abort', () => roll.leave());
    void this.#health.tried.then(answer);
    while (!stopping.aborted) {
      answer();
      // The link reports a Temporal that is down.
      await this.#read(roll).catch(() => {});
      this.#log();
      onRound();
      const ms = this.#present.some(isInDoubt) ? ROUND_MS.inDoubt : ROUND_MS.usual;
      await sleep(ms, undefined, { signal: stopping }).catch(() => {});
    }
  }

  #ownAnswer(): string {
    const { settings } = this.#parts;
    const { mark } = this.#health;
    // Its time still says what Temporal's clock shows.
    if (!mark.isWritten) return 'unmarked';
    const kind = settings.store === settings.stateDir ? 'state' : 'given';
    return `1 ${mark.id} ${kind} ${lastBytes(instanceOf(settings).replace(/\s/g, '_'), 70)} ${lastBytes(settings.store, 130)}`;
  }

  async #read(roll: RollCall): Promise<void> {
    const answers = await roll.read();
    const now = Math.max(...answers.map(({ at }) => at));
    const before = this.#peers;
    this.#peers = new Map();
    for (const { text, at } of answers) {
      const [, id, kind, host = '', store = ''] = ANSWER.exec(text) ?? [];
      if (id === undefined || id === this.#health.mark.id) continue;
      const peer = before.get(id) ?? { host, store, isStateFolder: kind === 'state', at, moves: 0, isSilent: false };
      if (at > peer.at) peer.moves += 1;
      peer.at = at;
      peer.isSilent = now - at > (differs(peer) ? SILENCE_MS.different : SILENCE_MS.inDoubt);
      this.#peers.set(id, peer);
    }
    const unfound = [...this.#peers].filter(([, { isSilent, hasMarkHere }]) => !isSilent && !hasMarkHere);
    await within(WAIT_MS.store, Promise.all(unfound.map(([id, peer]) => (peer.search ??= this.#search(id, peer)))));
    // A newcomer looks for this host's mark, which is gone if the store has been emptied.
    if (this.#health.mark.isWritten && unfound.some(([id]) => !before.has(id))) void this.#health.check();
  }

  async #search(id: string, peer: Peer): Promise<void> {
    // A store that is down says nothing of who shares it.
    peer.hasMarkHere = await this.#health.mark.finds(id).catch(() => undefined);
    peer.search = undefined;
  }

  #log(): void {
    const { settings, log } = this.#parts;
    const others = this.#present.filter(differs);
    const stores = [...new Set(others.map(({ store }) => store))].sort().join('\n');
    if (stores === this.#loggedStores) return;
    this.#loggedStores = stores;
    if (others.length > 0) log.error({ store: settings.store }, '%s', this.#describe(others));
    else log.info({ store: settings.store }, 'no host with a different store is seen any longer');
  }

  #describe(others: readonly Peer[]): string {
    const { service, store: own } = this.#parts.settings;
    const named = others
      .slice(0, NAMED_HOSTS)
      .map(({ host, store }) => `${host} has ${store}${store === own ? ' (the same name, but another place)' : ''}`);
    if (others.length > NAMED_HOSTS) named.push(`${others.length - NAMED_HOSTS} more differ`);
    return (
      `the hosts of the queue "${service}" have different stores: this one has ${own}, and ${named.join(', ')}. ` +
      'A run fails when it needs a file or a large value from another host, and each shows its own audit. ' +
      'Give every host the same --store, and move what they have with "riser store copy".'
    );
  }
}

function isInDoubt({ hasMarkHere, moves }: Peer): boolean {
  return hasMarkHere === false && moves < MOVES_OF_THE_LIVING;
}

function differs({ hasMarkHere, moves }: Peer): boolean {
  return hasMarkHere === false && moves >= MOVES_OF_THE_LIVING;
}

function lastBytes(text: string, count: number): string {
  const bytes = Buffer.from(text);
  return bytes.length <= count ? text : `…${bytes.subarray(-count).toString()}`;
}
