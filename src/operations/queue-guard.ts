// Keeps a host with an adopted worker from taking tasks that it could only fail.
//
// Such a host joins a queue that other workers have served, perhaps with more code than was adopted. So it polls only for
// the kinds of task that it has code for, and only once the queue's open runs are seen to use no type that it lacks.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatProblem, type Problem } from '../common/problem.ts';
import type { Claimant, Clash } from '../host/loading/selection.ts';
import type { PluginEntry, Registry } from '../host/registry.ts';
import type { RunningPlugin, Supervision } from '../host/running-plugin.ts';
import type { QueueGate } from '../host/temporal-link.ts';
import type { Temporal } from '../host/temporal.ts';
import { DESCRIPTOR_FILES } from '../plugins/build/folders.ts';
import type { Settings } from '../settings/settings.ts';
import type { TemporalServer } from '../temporal/server.ts';
import type { Kinds } from './lacking-types.ts';

interface GuardParts {
  readonly settings: Settings;
  readonly registry: Registry;
  readonly temporal: Temporal;
  readonly supervision?: Supervision;
  /** As `Loader.loadAgainWhen`. */
  readonly loadAgainWhen: (isPossible: () => boolean) => void;
}

export class QueueRefusal extends Error {
  override readonly name = 'QueueRefusal';
}

export class QueueGuard implements QueueGate {
  /** Rejects with a `QueueRefusal` if the host must not start, and never resolves. */
  readonly refused: Promise<never>;
  readonly #parts: GuardParts;
  #refuse!: (refusal: QueueRefusal) => void;
  #isAdmitted = false;
  #last: { entries: Registry['entries']; isNeeded: boolean } | undefined;

  constructor(parts: GuardParts) {
    this.#parts = parts;
    this.refused = new Promise((_, reject) => (this.#refuse = reject));
    this.refused.catch(() => {});
  }

  /** Whether the project has an adopted worker, even one that is refused. */
  get isNeeded(): boolean {
    const { entries } = this.#parts.registry;
    if (this.#last?.entries !== entries) this.#last = { entries, isNeeded: entries.some(isAdopted) };
    return this.#last.isNeeded;
  }

  get takesActivities(): boolean {
    return !this.isNeeded || kindsOf(this.#plugins).activities;
  }

  async admit(server: TemporalServer): Promise<boolean> {
    // A host that replaces one that crashed has its queue already, and one stray run must not keep it down.
    const isRestart = this.#parts.supervision?.afterCrash !== undefined;
    if (this.#isAdmitted || isRestart || !this.isNeeded) return (this.#isAdmitted = true);
    const { registry, settings } = this.#parts;
    const problems = await this.#problemsOf(server, this.#plugins, kindsOf(this.#plugins));
    if (problems.length === 0) return (this.#isAdmitted = true);
    const refused = registry.entries.flatMap((entry) => (entry.running ? [] : entry.problems));
    const lines = [
      `Not taking the queue "${settings.service}": its open runs use types that this host lacks.`,
      ...problems.map(formatProblem),
      ...(refused.length > 0 ? ['They may belong to a plugin that is refused:', ...refused.map(formatProblem)] : []),
    ];
    this.#refuse(new QueueRefusal(lines.join('\n')));
    return false;
  }

  /** On a host that serves already, refuses an adopted worker that would bring a kind of task which it cannot take. */
  async check(claimants: readonly Claimant[]): Promise<Clash[]> {
    const { link } = this.#parts.temporal;
    if (!this.#isAdmitted || !link) return [];
    const plugins = claimants.map(({ plugin }) => plugin);
    const clashes = claimants.map(async ({ folder, plugin, serving }): Promise<Clash[]> => {
      if (!plugin.descriptor.temporal) return [];
      const [now, before] = [kindsOf([plugin]), kindsOf(serving?.descriptor.temporal ? [serving] : [])];
      const kinds = { workflows: now.workflows && !before.workflows, activities: now.activities && !before.activities };
      const problems = await this.#problemsOf(link.server, plugins, kinds).catch((error: Error): Problem[] => {
        this.#parts.loadAgainWhen(() => link.capabilities !== undefined);
        const message = `Temporal cannot say which types the queue's open runs use: ${error.message}`;
        return [{ message, remedy: 'The host loads it again when Temporal answers.' }];
      });
      return problems.map((problem) => ({ folder, problem: { file: plugin.descriptor.file, ...problem } }));
    });
    return (await Promise.all(clashes)).flat();
  }

  get #plugins(): RunningPlugin[] {
    return this.#parts.registry.entries.flatMap(({ running }) => running ?? []);
  }

  async #problemsOf(server: TemporalServer, plugins: readonly RunningPlugin[], kinds: Kinds): Promise<Problem[]> {
    if (!kinds.workflows && !kinds.activities) return [];
    const { lackingTypes } = await import('./lacking-types.ts');
    return lackingTypes(server, this.#parts.settings.service, plugins, kinds);
  }
}

function kindsOf(plugins: readonly RunningPlugin[]): Kinds {
  return {
    workflows: plugins.some(({ build }) => build.workflows !== undefined),
    activities: plugins.some(({ activities }) => activities.length > 0),
  };
}

/** The descriptor of a plugin that is refused may have a fault, so it is read as text. */
export function isAdopted({ running, folder }: PluginEntry): boolean {
  if (running) return running.descriptor.temporal !== undefined;
  return DESCRIPTOR_FILES.some((name) => {
    try {
      return /^[^#\n]*\bcalling["']?\s*:\s*["']?temporal\b/m.test(readFileSync(join(folder, name), 'utf8'));
    } catch {
      return false;
    }
  });
}
