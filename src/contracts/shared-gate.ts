import { type Location, Refusal } from '../common/problem.ts';
import type { Descriptor, Learned } from '../plugins/plugin.ts';
import type { Settings } from '../settings/settings.ts';
import { type Admission, admit, type AdmitOptions, type Candidate, refusal } from './gate.ts';
import type { History, Revision } from './history.ts';
import type { SharedHistory } from './shared-history.ts';

/**
 * The contract gate for a plugin that learns. It judges against contracts/ and the history in Temporal together, and
 * records in both. Where Temporal cannot be used, contracts/ alone decides until it can.
 */
export class SharedGate {
  /** Why the last attempt to use Temporal failed. */
  outage: string | undefined;
  readonly #settings: Settings;
  readonly #descriptor: Descriptor;
  #sharedHistory: SharedHistory | undefined;

  constructor(settings: Settings, descriptor: Descriptor) {
    this.#settings = settings;
    this.#descriptor = descriptor;
  }

  get revisions(): Revision[] {
    return this.#sharedHistory?.revisions ?? [];
  }

  /** The description that a host admitted last. */
  async last(declaredAt: Location): Promise<Learned | undefined> {
    await this.#withSharedHistory((history) => history.catchUp());
    return this.#sharedHistory?.last(declaredAt);
  }

  async admit(learned: Learned, files: History, candidate: Candidate, options: AdmitOptions): Promise<Admission> {
    try {
      const judged = await this.#judgeAndShare(learned, files, candidate, options);
      if (judged.problems.length > 0) return judged;
      const admission = options.record ? await this.#writeFiles(judged, files, candidate, options) : judged;
      if (this.outage === undefined) return admission;
      const note = `The history in Temporal cannot be used, so the host keeps trying: ${this.outage}`;
      return { ...admission, notes: [...admission.notes, note] };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return refusal([...error.problems]);
    }
  }

  async close(): Promise<void> {
    await this.#sharedHistory?.close();
  }

  /** Judges against the whole history, and records nothing. */
  async #judge(files: History, candidate: Candidate, options: AdmitOptions): Promise<Admission> {
    return admit(await files.including(this.revisions), candidate, { ...options, record: false });
  }

  async #judgeAndShare(
    learned: Learned,
    files: History,
    candidate: Candidate,
    options: AdmitOptions,
  ): Promise<Admission> {
    for (;;) {
      const isShared = (): boolean => this.#sharedHistory?.has(learned) ?? false;
      if (!isShared() || this.outage !== undefined) await this.#withSharedHistory((history) => history.catchUp());
      const judged = await this.#judge(files, candidate, options);
      if (judged.problems.length > 0 || !options.record || isShared() || this.outage !== undefined) return judged;
      const isAppended = await this.#withSharedHistory((history) => history.append(learned, candidate.version));
      if (isAppended !== false) return judged;
    }
  }

  /** Writes to contracts/ what it lacks, and gives the revisions by their numbers in the whole history. */
  async #writeFiles(
    judged: Admission,
    files: History,
    candidate: Candidate,
    options: AdmitOptions,
  ): Promise<Admission> {
    const isWhole = (await files.including(this.revisions)) === files;
    if (isWhole && judged.unrecorded.length === 0) return judged;
    const { activities, workflows, hooks, triggers } = this.#descriptor;
    const declared = new Set([...activities, ...workflows, ...hooks, ...triggers].map(({ name }) => name));
    const learned = new Set([...candidate.contracts.keys()].filter((name) => !declared.has(name)));
    const filed = await admit(files, candidate, { ...options, learned });
    if (isWhole) return filed;
    // Files that lack part of the history may object to a rollback which the whole of it allows.
    if (filed.problems.length > 0 && judged.unrecorded.some((name) => declared.has(name))) return filed;
    const { revisions, unrecorded } = await this.#judge(files, candidate, options);
    return { ...judged, revisions, unrecorded };
  }

  /** Undefined when the host has no Temporal, or cannot use it now. */
  async #withSharedHistory<Result>(work: (history: SharedHistory) => Promise<Result>): Promise<Result | undefined> {
    if (this.#settings.temporal === false) return undefined;
    const [{ SharedHistory }, { reasonOf }] = await Promise.all([
      import('./shared-history.ts'),
      import('../temporal/server.ts'),
    ]);
    this.outage = undefined;
    try {
      return await work((this.#sharedHistory ??= new SharedHistory(this.#settings, this.#descriptor.name)));
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.outage = reasonOf(error);
      return undefined;
    }
  }
}
