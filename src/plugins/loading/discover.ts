import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const DESCRIPTOR_FILES = ['plugin.yaml', 'plugin.yml', 'plugin.json'];

/** The plugin folders in a `plugins/` folder, in name order. A link that leads nowhere is listed, to be refused. */
export function discoverPlugins(pluginsDir: string): string[] {
  if (!existsSync(pluginsDir)) return [];
  return readdirSync(pluginsDir, { withFileTypes: true })
    .filter(({ name }) => !/^[._]|^node_modules$/.test(name))
    .filter((entry) => entry.isDirectory() || (entry.isSymbolicLink() && !isFile(join(pluginsDir, entry.name))))
    .map(({ name }) => join(pluginsDir, name))
    .sort();
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}
