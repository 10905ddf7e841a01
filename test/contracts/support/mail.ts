import { expect } from 'vitest';
import { type Files, plugin, project } from '../../support/project.ts';
import { riser } from '../../support/riser.ts';

const string = { type: 'string' };

export function mail(properties: object): Files {
  const activities = { Send: { input: { type: 'object', properties } } };
  return plugin('mail', 'export const Send = (input) => input;', { activities });
}

export const first = mail({ to: string });
export const additive = mail({ to: string, cc: string });
export const breaking = mail({ recipient: string });
export const neighbour = plugin('net', 'export const Ping = () => ({});');

/** A project whose history has each of these versions, in turn. */
export async function recorded(...versions: Files[]) {
  const dir = project();
  for (const files of versions) {
    dir.write(files);
    expect((await riser(['check', '--write', '--dir', dir.dir])).status).toBe(0);
  }
  return dir;
}
