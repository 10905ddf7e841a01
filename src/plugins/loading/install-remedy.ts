import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { shortPath } from '../problem.ts';

/** The command that installs the package behind an import into a plugin's own folder. */
export function installRemedy(specifier: string, folder: string): string {
  const name = specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');
  // Without a package.json of its own, npm would install into the nearest folder above that has one.
  const flag = existsSync(join(folder, 'package.json')) ? '' : ' --prefix .';
  return `Install it: cd ${shellWord(shortPath(folder))} && npm install ${shellWord(name)}${flag}`;
}

function shellWord(text: string): string {
  return /^[\w@./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
