import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';

export function Tell({ text }, { log }) {
  log.info(text);
}

export async function ListFiles(_input, { plugin }) {
  const inbox = join(plugin.folder, '../../inbox');
  await mkdir(inbox, { recursive: true });
  return { files: (await readdir(inbox)).map((name) => ({ name })) };
}
