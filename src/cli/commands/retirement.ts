// Asks Temporal, for `riser contracts retire`, whether anything will still call what is retired.
import { type Problem, Refusal } from '../../common/problem.ts';
import { withoutPrefix } from '../../common/temporal-names.ts';
import type { Revision } from '../../contracts/history.ts';
import { callersOf } from '../../operations/callers.ts';
import { REMEDY } from '../../operations/removals.ts';
import { buildPlugin } from '../../plugins/build/build.ts';
import { BuildCache } from '../../plugins/build/cache.ts';
import { discoverPlugins } from '../../plugins/build/folders.ts';
import { PluginEnvironment } from '../../plugins/config.ts';
import type { Build } from '../../plugins/plugin.ts';
import type { HostOptions, Settings } from '../../settings/settings.ts';
import { reasonOf, TemporalServer } from '../../temporal/server.ts';
import { describeUses } from '../../workflows/uses.ts';

export type Queue = Pick<HostOptions, 'temporal' | 'namespace'> & { service: string };

/**
 * Throws a Refusal that names the callers. A Temporal that cannot be read refuses too if `mustAnswer`; otherwise that
 * is given as a warning, since a host checks again when it loads the removal.
 */
export async function refuseIfCalled(
  revisions: readonly Revision[],
  settings: Settings,
  queues: readonly Queue[],
  mustAnswer: boolean,
): Promise<string[]> {
  const builds = await buildsIn(settings);
  const code = builds.flatMap(({ descriptor, workflows }) => (workflows ? { descriptor, code: workflows } : []));
  const withdrawn = revisions.map(({ activity: name, plugin }) => {
    const prefix = builds.find(({ descriptor }) => descriptor.name === plugin)?.descriptor.prefix;
    return { name, plugin, handler: withoutPrefix(name, prefix ?? '') };
  });
  const problems: Problem[] = [];
  const warnings: string[] = [];
  for (const queue of queues) {
    const server = new TemporalServer({ ...settings, ...queue });
    try {
      const uses = (await callersOf(withdrawn, code, server, queue.service)).map(describeUses);
      for (const [index, { name }] of withdrawn.entries()) {
        if (uses[index]) problems.push({ message: `${name} is still used by ${uses[index]}`, remedy: REMEDY });
      }
    } catch (error) {
      const message = `Temporal at ${server.address} cannot say what ${queue.service} still uses: ${reasonOf(error)}`;
      if (mustAnswer) problems.push({ message, remedy: 'Check --temporal and --namespace.' });
      else warnings.push(message);
    } finally {
      await server.close();
    }
  }
  if (problems.length > 0) throw new Refusal(problems);
  return warnings;
}

/** A plugin that does not build is left out, as it may well be in the middle of the change. */
async function buildsIn({ pluginsDir, flowsDir, cacheDir, env }: Settings): Promise<Build[]> {
  const environment = new PluginEnvironment(env);
  environment.readProject({ pluginsDir, flowsDir });
  const cache = new BuildCache(cacheDir);
  const builds = discoverPlugins(pluginsDir).map(
    async (folder) =>
      cache.read(folder, environment) ?? buildPlugin(folder, environment.ofBuild(folder)).catch(() => []),
  );
  return (await Promise.all(builds)).flat();
}
