/*
 * Decides which of the runs with one key of one trigger go on, for either `maxRunning` or `debounce`.
 *
 * A run is a workflow from the moment that its event is accepted, so Temporal keeps the event and refuses a repeat, and a
 * line holds only ids. A run may be entered twice, or late, even after it has left. So runs count in the order of their
 * starts, an older one never replaces a newer, and a run takes only the first verdict that it gets.
 *
 * It is deterministic and does no I/O: `settle` gives the verdicts to send.
 */
import type { RunTurn } from '../../resources/runs.ts';
import type { Debounce, MaxRunning } from '../plan.ts';
import type { Entry, LineView, Member } from './protocol.ts';

/** From here on, hosts refuse new events. */
export const FULL = { runs: 2000, bytes: 600_000 };

/** A line is copied to each of its workflow's next runs. A run that finds no room enters again later. */
const MAX_BYTES = 1_200_000;
const BYTES_BESIDE_ID = 80;

export interface LineState {
  /** As the latest entry gave it. Unset for a debounce. */
  calls?: number;
  running: (Member & { isCancelled?: true })[];
  /** Oldest first. A debounce has one. */
  waiting: Member[];
  /** For a debounce: when the first event of the burst came, and when the run that waits starts. */
  burst?: { readonly at: number; readonly dueAt: number };
}

export interface Notice {
  readonly to: Member;
  readonly turn: RunTurn;
  readonly isCancelled?: true;
}

export class Line {
  readonly state: LineState;
  #notices: Notice[] = [];

  constructor({ running = [], waiting = [], calls, burst }: Partial<LineState> = {}) {
    this.state = { running, waiting, calls, burst };
  }

  get isEmpty(): boolean {
    return this.#size === 0;
  }

  get isFull(): boolean {
    return this.state.waiting.length >= FULL.runs || this.#bytes >= FULL.bytes;
  }

  get #size(): number {
    return this.state.running.length + this.state.waiting.length;
  }

  get #bytes(): number {
    return [...this.state.running, ...this.state.waiting].reduce((sum, { id }) => sum + id.length + BYTES_BESIDE_ID, 0);
  }

  /** Whether one of these entries would be skipped for a run that has its place. */
  maySkip(entries: readonly Entry[]): boolean {
    const isSkipped = ({ terms }: Entry, before: number): boolean =>
      'calls' in terms && terms.overlap === 'skip' && this.#size + before >= terms.calls;
    return this.state.running.length > 0 && entries.some(isSkipped);
  }

  enter({ terms, ...run }: Entry): void {
    const { running, waiting } = this.state;
    if ([...running, ...waiting].some(({ runId }) => runId === run.runId)) return;
    if ('calls' in terms) this.#limit(run, terms);
    else this.#debounce(run, terms);
  }

  leave(runId: string): void {
    const { state } = this;
    state.running = state.running.filter((each) => each.runId !== runId);
    state.waiting = state.waiting.filter((each) => each.runId !== runId);
    if (state.waiting.length === 0) state.burst = undefined;
  }

  /** Lets go on the runs whose turn has come, and gives every verdict since the last call. */
  settle(now: number): Notice[] {
    const { running, waiting, calls = 0 } = this.state;
    this.#endBurstBy(now);
    for (const run of waiting.splice(0, Math.max(calls - running.length, 0))) {
      running.push(run);
      this.#notices.push({ to: run, turn: { state: 'started', limit: 'maxRunning' } });
    }
    return this.#notices.splice(0);
  }

  view(): LineView {
    const { running, waiting, burst } = this.state;
    return { running: running.map(({ id }) => id), waiting: waiting.map(({ runId }) => runId), dueAt: burst?.dueAt };
  }

  #limit(run: Member, { calls, overlap }: Omit<MaxRunning, 'key'>): void {
    const { running, waiting } = this.state;
    this.state.calls = calls;
    if (overlap === 'skip' && this.#size >= calls) {
      const by = (running[0] ?? waiting[0])!.id;
      return void this.#notices.push({ to: run, turn: { state: 'skipped', limit: 'maxRunning', by } });
    }
    if (this.#bytes < MAX_BYTES) waiting.splice(waiting.findLastIndex(({ at }) => at <= run.at) + 1, 0, run);
    if (overlap === 'cancel') this.#keepNewest(calls);
  }

  /** A run that is cancelled keeps its place until it has undone its steps. */
  #keepNewest(calls: number): void {
    const { running, waiting } = this.state;
    const live = [...running.filter(({ isCancelled }) => !isCancelled), ...waiting].sort((a, b) => a.at - b.at);
    for (const to of live.slice(0, -calls)) {
      const turn = { state: 'replaced', limit: 'maxRunning', by: live.at(-1)!.id } as const;
      const holder = running.find((each) => each === to);
      if (holder) holder.isCancelled = true;
      else this.leave(to.runId);
      this.#notices.push({ to, turn, isCancelled: holder?.isCancelled });
    }
  }

  /** It goes by the times of the starts, so events that came far apart each get their run, however late they are read. */
  #debounce(run: Member, { periodMs, maxWaitMs = Infinity }: Omit<Debounce, 'key'>): void {
    const { state } = this;
    this.#endBurstBy(run.at);
    const [last] = state.waiting;
    const replace = (to: Member, { id: by }: Member): void =>
      void this.#notices.push({ to, turn: { state: 'replaced', limit: 'debounce', by } });
    if (state.burst && run.at + periodMs <= state.burst.at) return this.#release(run);
    if (last && last.at > run.at) return replace(run, last);
    if (last) replace(last, run);
    const at = state.burst?.at ?? run.at;
    state.waiting = [run];
    state.burst = { at, dueAt: Math.min(run.at + periodMs, at + maxWaitMs) };
  }

  #endBurstBy(time: number): void {
    const { state } = this;
    if (!state.burst || state.burst.dueAt > time) return;
    this.#release(state.waiting.pop()!);
    state.burst = undefined;
  }

  #release(to: Member): void {
    this.#notices.push({ to, turn: { state: 'started', limit: 'debounce' } });
  }
}
