// How `riser check` readies a plugin, on a machine that may have none of its secrets and none of its servers.
//
// No `setup` runs, and config may lack what its references name. The exports are read from the source. The module is
// imported only if that cannot depend on the machine, or if nothing else shows what it has.
import { problemsOf } from '../../common/problem.ts';
import { outlineOf } from '../../plugins/build/outline.ts';
import { draftConfig, type PluginEnvironment } from '../../plugins/config.ts';
import type { Build } from '../../plugins/plugin.ts';
import { type HostContext, RunningPlugin } from '../running-plugin.ts';
import { type Candidate, inspect, learns, ready, serveActivities, startPlugin } from './candidate.ts';

/** Is given the exports that an import has shown, if any import of the same build would show the same. */
type KeepExports = (exports: readonly string[]) => void;

/** Undefined for a plugin that learns its contracts, which must start as on a host. */
export async function dryStart(
  folder: string,
  build: Build,
  context: HostContext,
  environment: PluginEnvironment,
  keep: KeepExports,
): Promise<Candidate | undefined> {
  if (build.descriptor.uses !== undefined) return undefined;
  const { config, missing } = await draftConfig(build.descriptor, context.settings.env);
  const notes = missing.length > 0 ? [`a host will need ${missing.join(', ')}`] : [];
  const plugin = new RunningPlugin(build, config, context, environment);
  try {
    if (await readyExports(plugin, folder, notes, keep)) return { ...ready(folder, plugin), notes };
    await plugin.close();
    return undefined;
  } catch (error) {
    await plugin.close();
    throw error;
  }
}

/** False if the plugin learns. */
async function readyExports(
  plugin: RunningPlugin,
  folder: string,
  notes: string[],
  keep: KeepExports,
): Promise<boolean> {
  const { main, activities, triggers, temporal } = plugin.descriptor;
  const handlers = [...activities, ...triggers].map(({ handler }) => handler);
  const serve = async (exports: readonly string[]): Promise<boolean> => {
    if (!learns(plugin, exports)) await serveActivities(plugin, exports);
    return !learns(plugin, exports);
  };
  if (main === undefined) return serve([]);
  // Its contracts have come from the types of what its program gives to `Worker.create`.
  if (temporal?.isWorker && handlers.length > 0) return serve(handlers);

  const outline = await outlineOf(main);
  // Each function of an adopted module is recorded as an activity, so one that may be none is left out.
  const named = outline?.exports
    ?.filter(({ name, isFunction }) => !temporal || isFunction || handlers.includes(name))
    .map(({ name }) => name);
  if (named && learns(plugin, named)) return false;
  if (outline?.isSelfContained && !temporal) {
    const known = plugin.build.exports;
    const { exports } = known ? { exports: known } : await inspect(plugin, folder);
    if (!known) keep(exports);
    return serve(exports);
  }
  if (!outline || outline.isSelfContained || handlers.length === 0) {
    return !learns(plugin, await startPlugin(plugin, folder));
  }
  if (named) return serve(named);

  const exports = await inspect(plugin, folder).then(
    (inspection) => inspection.exports,
    (error: unknown) => {
      const { message } = problemsOf(error, folder)[0]!;
      notes.push(`its exports are judged by the names in its code, since it cannot be imported here. ${message}`);
      return temporal ? handlers : [...handlers, 'handle'].filter((name) => outline.words.has(name));
    },
  );
  return serve(exports);
}
