// Writes a serving host's types, in a helper thread.
import type { Activity } from '../../plugins/plugin.ts';
import { type LoadedPlugin, TypeFiles, type TypesReport } from './type-files.ts';

/** With each activity as JSON. */
export type SentPlugin = Omit<LoadedPlugin, 'activities'> & { readonly activities: readonly string[] };

const files = new TypeFiles();

export function writeProject(sent: readonly SentPlugin[], clientFile: string): Promise<TypesReport> {
  const plugins = sent.map((plugin) => ({
    ...plugin,
    activities: plugin.activities.map((activity) => JSON.parse(activity) as Activity),
  }));
  return files.writeProject(plugins, clientFile);
}
