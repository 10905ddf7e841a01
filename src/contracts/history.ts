import { join } from 'node:path';
import type { Problem } from '../common/problem.ts';
import { atOnce, giveWay, inTurns, type Steps } from '../common/turns.ts';
import {
  type ActivityLog,
  activityIn,
  doubled,
  listFolders,
  newFolderName,
  readLog,
  unreadable,
  writeRevision,
} from './folder.ts';
import { isRepeatOf, recordedForm, type Revision } from './revision.ts';

export type { Revision } from './revision.ts';

const NO_LOG: ActivityLog = { revisions: [], damage: [] };

/** A snapshot of a project's contracts/ folder, kept up to date with what is recorded through it. */
export class History {
  readonly dir: string;
  readonly #logs = new Map<string, ActivityLog>();
  /** The live activities of each plugin. */
  readonly #owned = new Map<string, Set<string>>();
  readonly #damaged = new Map<string, ActivityLog>();
  /** In lower case, as some disks compare them. */
  readonly #folders = new Set<string>();
  #unlistable: Problem | undefined;

  private constructor(dir: string) {
    this.dir = dir;
  }

  /** Never throws: a missing folder is an empty history, and anything else amiss is reported as damage. */
  static read(contractsDir: string): History {
    return atOnce(History.reading(contractsDir));
  }

  static *reading(contractsDir: string): Steps<History> {
    const history = new History(contractsDir);
    try {
      for (const folderName of listFolders(contractsDir)) {
        const [name, folder] = [activityIn(contractsDir, folderName), join(contractsDir, folderName)];
        const log = yield* readLog(folder, name);
        const other = history.#logs.get(name)?.folder;
        if (other !== undefined && log.revisions.length > 0) log.damage.push(doubled(name, folder, other));
        history.#set(name, log);
      }
    } catch (error) {
      history.#unlistable = unreadable(contractsDir, error).problem;
    }
    return history;
  }

  /**
   * This history together with revisions that are recorded elsewhere, each placed by its time. It is for reading and
   * judging only, since its numbers need not be those of the files. With nothing to add, it is this history itself.
   */
  async including(others: readonly Revision[]): Promise<History> {
    const merged = new History(this.dir);
    for (const other of others) {
      await giveWay();
      const { folder, revisions, damage } =
        merged.#logs.get(other.activity) ?? this.#logs.get(other.activity) ?? NO_LOG;
      if (revisions.some((each) => isRepeatOf(each, other))) continue;
      const place = revisions.findLastIndex(({ recordedAt }) => recordedAt <= other.recordedAt) + 1;
      const numbered = revisions.toSpliced(place, 0, other).map((each, index) => ({ ...each, revision: index + 1 }));
      merged.#set(other.activity, { folder, revisions: numbered, damage });
    }
    if (merged.#logs.size === 0) return this;
    for (const [name, log] of this.#logs) if (!merged.#logs.has(name)) merged.#set(name, log);
    merged.#unlistable = this.#unlistable;
    return merged;
  }

  /** The path of the folder that an activity's revisions are in, or would be written to. */
  folderOf(name: string): string {
    return join(this.dir, this.#logs.get(name)?.folder ?? newFolderName(name, this.#folders));
  }

  /** The plugin that owns an activity; undefined when the activity is unknown or retired. */
  ownerOf(name: string): string | undefined {
    const log = this.#logs.get(name);
    const newest = log?.revisions.at(-1);
    if (newest === undefined) return log?.damage.findLast((damage) => damage.plugin !== undefined)?.plugin;
    return newest.retired === undefined ? newest.plugin : undefined;
  }

  /** A plugin's activities that are recorded and not retired. */
  activitiesOf(plugin: string): string[] {
    return [...(this.#owned.get(plugin) ?? [])].sort();
  }

  /** Every owner of a live activity. */
  plugins(): string[] {
    return [...this.#owned].flatMap(([plugin, names]) => (names.size > 0 ? plugin : [])).sort();
  }

  /** Every activity that has a history, retired or not. */
  activities(): string[] {
    return [...this.#logs.keys()].sort();
  }

  /** Oldest first. Schemas are as recorded, which in format 1 is with their secrets: mask them before showing them. */
  revisionsOf(name: string): Revision[] {
    return [...(this.#logs.get(name)?.revisions ?? [])];
  }

  /** The revision that follows an activity's newest with the same contract and owner, but for `changes`. */
  successorOf(name: string, changes: Partial<Revision>): Revision {
    const revisions = this.revisionsOf(name);
    const newest = revisions.at(-1)!;
    const same = { activity: name, revision: newest.revision + 1, recordedAt: new Date().toISOString() };
    return { ...same, plugin: newest.plugin, ...changes, ...recordedForm(newest, this.dir, revisions) };
  }

  /**
   * What is wrong with the stored files: all of it, or what `covering` depends on. That is the histories of the
   * activities named, and any other in which the plugin appears.
   */
  damage(covering?: { activities: readonly string[]; plugin?: string }): Problem[] {
    if (this.#unlistable) return [this.#unlistable];
    const problems: Problem[] = [];
    for (const [name, { revisions, damage }] of this.#damaged) {
      const owners = [...revisions, ...damage].flatMap(({ plugin }) => plugin ?? []);
      const covered = !covering || covering.activities.includes(name) || owners.some((it) => it === covering.plugin);
      if (covered) problems.push(...damage.map(({ problem }) => problem));
    }
    return problems;
  }

  /**
   * Records the next revision of an activity. Returns false when another process recorded that revision first; the
   * snapshot then shows what it wrote. Throws when the folder cannot be written.
   */
  async append(revision: Revision): Promise<boolean> {
    const folder = this.folderOf(revision.activity);
    const written = await writeRevision(folder, revision);
    this.#set(revision.activity, await inTurns(readLog(folder, revision.activity)));
    return written;
  }

  #set(name: string, log: ActivityLog): void {
    if (log.revisions.length === 0 && log.damage.length === 0) return;
    const formerOwner = this.ownerOf(name);
    if (formerOwner !== undefined) this.#owned.get(formerOwner)?.delete(name);
    this.#logs.set(name, log);
    if (log.folder !== undefined) this.#folders.add(log.folder.toLowerCase());
    if (log.damage.length > 0) this.#damaged.set(name, log);
    const owner = this.ownerOf(name);
    if (owner !== undefined) this.#owned.set(owner, (this.#owned.get(owner) ?? new Set<string>()).add(name));
  }
}
