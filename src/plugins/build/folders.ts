import { existsSync, readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { shortPath } from '../../common/problem.ts';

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

/** The command that installs the package behind an import into a plugin's own folder. */
export function installRemedy(specifier: string, folder: string): string {
  const name = specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');
  // Without a package.json of its own, npm would install into the nearest folder above that has one.
  const flag = existsSync(join(folder, 'package.json')) ? '' : ' --prefix .';
  return `Install it: cd ${shellWord(shortPath(folder))} && npm install ${shellWord(name)}${flag}`;
}

/** The nearest folder with a package.json. */
export function packageAround(folder: string): string | undefined {
  if (existsSync(join(folder, 'package.json'))) return folder;
  return dirname(folder) === folder ? undefined : packageAround(dirname(folder));
}

export function shellWord(text: string): string {
  return /^[\w@./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
