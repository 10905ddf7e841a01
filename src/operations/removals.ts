// Keeps a load from taking an activity away from what will call it.
//
// A starting host cannot see what earlier hosts served, so each name that `contracts/` records for a plugin, and that the
// plugin now lacks, counts as removed. Once nothing is found to call a name, that is remembered, and later loads do not
// ask Temporal again.
import type { CallError } from '../common/failure.ts';
import { GRPC_STATUS } from '../common/grpc.ts';
import { type Problem, Refusal } from '../common/problem.ts';
import { withoutPrefix } from '../common/temporal-names.ts';
import type { History } from '../contracts/history.ts';
import type { Claimant, Clash } from '../host/loading/selection.ts';
import { ServedQueues } from '../host/loading/served-queues.ts';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import type { TemporalLink } from '../host/temporal-link.ts';
import type { Temporal } from '../host/temporal.ts';
import type { Contract } from '../schema/contract.ts';
import type { Settings } from '../settings/settings.ts';
import type { Logger } from '../telemetry/log.ts';
import type { Withdrawn } from './callers.ts';

export const REMEDY =
  'Keep it until those are gone: `riser resync FLOW` once its file does without it, or `riser deactivate FLOW`; `riser schedules delete NAME`; and let runs end or `riser runs cancel ID`.';

const OUTAGES: readonly number[] = [GRPC_STATUS.DEADLINE_EXCEEDED, GRPC_STATUS.UNAVAILABLE];

interface Removal extends Withdrawn {
  readonly isTrigger: boolean;
}

/** An activity, an exposed workflow or a trigger, as some version of a plugin had it. */
interface Declared {
  readonly name: string;
  readonly plugin: string;
  readonly contract: Contract;
}

interface GuardParts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly registry: Registry;
  readonly temporal: Temporal;
  /** As `Loader.loadAgainWhen`. */
  readonly loadAgainWhen: (isPossible: () => boolean) => void;
}

export class RemovalGuard {
  readonly #parts: GuardParts;
  readonly #queues: ServedQueues;
  /** The keys of the removals that break nothing. */
  #harmless: Set<string> | undefined;
  /** The keys of the removals by a deleted folder that have been logged. */
  readonly #logged = new Set<string>();
  /** The versions that began to serve while Temporal could not be asked. */
  readonly #unchecked = new WeakSet<RunningPlugin>();
  #served: readonly RunningPlugin[] | undefined;

  constructor(parts: GuardParts) {
    this.#parts = parts;
    this.#queues = new ServedQueues(parts.settings);
  }

  async check(claimants: readonly Claimant[], history: History): Promise<Clash[]> {
    const plugins = claimants.map(({ plugin }) => plugin);
    const byPlugin = recordedByPlugin(history);
    const lacking = removalFinder(plugins);
    const lost = claimants.flatMap((claimant) => {
      const { plugin, serving } = claimant;
      if (plugin === serving && !this.#unchecked.has(plugin)) return [];
      const had = [...declaredBy(serving), ...(byPlugin.get(plugin.name) ?? [])];
      return lacking(had, plugin.descriptor.prefix).map((removal) => ({ ...removal, claimant }));
    });
    const link = lost.length > 0 ? await this.#parts.temporal.linked : undefined;
    if (!link) return [];

    const clash = ({ folder, plugin }: Claimant, problem: Problem): Clash => ({
      folder,
      problem: { file: plugin.descriptor.file, ...problem },
    });
    try {
      return (await this.#inUse(lost, plugins, link)).map(([removal, uses]) =>
        clash(removal.claimant, problemOf(removal, uses)),
      );
    } catch (error) {
      const { grpcCauseOf, reasonOf } = await import('../temporal/server.ts');
      // The link learns of an outage only at its next check.
      const isDown =
        !link.capabilities || (error as CallError).retryable || OUTAGES.includes(grpcCauseOf(error)?.code ?? 0);
      if (isDown) this.#parts.loadAgainWhen(() => link.capabilities !== undefined);
      for (const { claimant } of lost) this.#unchecked.add(claimant.plugin);
      // Refuse only where the serving version has the name, and so keeps it. At a start no version serves, and a
      // refusal would remove the plugin's other activities too.
      return lost
        .filter((removal) => !this.#harmless?.has(keyOf(removal)))
        .filter(({ name, claimant }) => declaredBy(claimant.serving).some((each) => each.name === name))
        .map((removal) =>
          clash(removal.claimant, {
            message: `${changeOf(removal)}, and Temporal cannot say what still uses it: ${reasonOf(error)}`,
            remedy: 'The host loads it again when it connects to Temporal. If it is connected, run `riser reload`.',
          }),
        );
    }
  }

  /** A folder that has been deleted has no version left to refuse, so what it leaves behind is logged, and stops a strict start. */
  async follow(): Promise<void> {
    const { registry, settings, log } = this.#parts;
    const link = await this.#parts.temporal.linked;
    if (!link) return;
    const plugins = registry.entries.flatMap(({ running }) => running ?? []);
    const byPlugin = recordedByPlugin(registry.history!);
    const lacking = removalFinder(plugins);
    const isStart = this.#served === undefined;
    const before = this.#served ?? [];
    this.#served = plugins;

    const had = [...before.flatMap(declaredBy), ...[...byPlugin.values()].flat()];
    const present = new Set(registry.entries.map(({ name }) => name));
    const gone = lacking(had.filter(({ plugin }) => !present.has(plugin)));
    const unlogged = gone.filter((removal) => !this.#logged.has(keyOf(removal)));
    const needed = await this.#inUse(unlogged, plugins, link).catch(() => []);
    if (isStart && settings.strict && needed.length > 0) {
      const file = settings.pluginsDir;
      throw new Refusal(needed.map(([removal, uses]) => ({ file, ...problemOf(removal, uses) })));
    }
    for (const [removal, uses] of needed) {
      this.#logged.add(keyOf(removal));
      log.error({ activity: removal.name }, 'the %s is gone, and leaves behind %s', nounOf(removal), uses);
    }

    // A name that is served again, here or by the hosts that a refused plugin was to replace, may gain new callers.
    const absent = new Set([...gone, ...lacking(plugins.flatMap(({ name }) => byPlugin.get(name) ?? []))].map(keyOf));
    for (const key of this.#logged) if (!absent.has(key)) this.#logged.delete(key);
    this.#harmless = new Set([...this.#harmlessOn(link)].filter((key) => absent.has(key)));
    this.#queues.keep(link.server, [...this.#harmless]);
  }

  #harmlessOn({ server }: TemporalLink): Set<string> {
    return (this.#harmless ??= new Set(this.#queues.unusedOn(server)));
  }

  /** The removals that something still needs, each with a description of its uses. */
  async #inUse<Each extends Removal>(
    removals: readonly Each[],
    plugins: readonly RunningPlugin[],
    link: TemporalLink,
  ): Promise<[Each, string][]> {
    const harmless = this.#harmlessOn(link);
    const open = removals.filter((removal) => !harmless.has(keyOf(removal)));
    if (open.length === 0) return [];
    const { callersOf } = await import('./callers.ts');
    const { describeUses } = await import('../workflows/uses.ts');
    const code = plugins.flatMap(({ descriptor, build }) =>
      build.workflows ? { descriptor, code: build.workflows } : [],
    );
    const uses = (await callersOf(open, code, link.server, this.#parts.settings.service)).map(describeUses);
    for (const removal of open.filter((_, index) => uses[index] === '')) harmless.add(keyOf(removal));
    return open.flatMap((removal, index): [Each, string][] => (uses[index] ? [[removal, uses[index]]] : []));
  }
}

function isCalled({ contract: { kind } }: Pick<Declared, 'contract'>): boolean {
  return kind !== 'hook' && kind !== 'workflow';
}

function declaredBy(plugin: RunningPlugin | undefined): Declared[] {
  return plugin?.declared.filter(isCalled).map(({ name, contract }) => ({ name, contract, plugin: plugin.name })) ?? [];
}

/** Every revision, under the plugin that was the last to have its name. */
function recordedByPlugin(history: History): Map<string, Declared[]> {
  const byPlugin = new Map<string, Declared[]>();
  for (const name of history.activities()) {
    const revisions = history.revisionsOf(name);
    const plugin = revisions.at(-1)?.plugin ?? '';
    if (!byPlugin.has(plugin)) byPlugin.set(plugin, []);
    byPlugin.get(plugin)!.push(...revisions.filter(isCalled).map(({ contract }) => ({ name, plugin, contract })));
  }
  return byPlugin;
}

/** Gives a function that picks the declarations which none of these plugins keeps. One that moved to another is kept. */
function removalFinder(plugins: readonly RunningPlugin[]): (had: readonly Declared[], prefix?: string) => Removal[] {
  const now = new Map(plugins.flatMap(({ declared }) => declared).map(({ name, contract }) => [name, contract]));
  return (had, prefix = '') => {
    const lacking = new Map<string, Removal>();
    for (const { name, plugin, contract } of had) {
      const kept = now.get(name);
      if (kept && (!kept.private || contract.private)) continue;
      const isTrigger = contract.kind === 'trigger';
      const handler = withoutPrefix(name, prefix);
      lacking.set(name, { name, handler, plugin, isTrigger, staysPrivate: kept !== undefined });
    }
    return [...lacking.values()];
  };
}

function keyOf({ name, staysPrivate }: Removal): string {
  return staysPrivate ? `private ${name}` : name;
}

function nounOf({ name, isTrigger }: Removal): string {
  return `${isTrigger ? 'trigger' : 'activity'} ${name}`;
}

function problemOf(removal: Removal, uses: string): Problem {
  return { message: `${changeOf(removal)}, but is still used by ${uses}`, remedy: REMEDY };
}

function changeOf(removal: Removal): string {
  return `The ${nounOf(removal)} is ${removal.staysPrivate ? 'made private' : 'removed'}`;
}
