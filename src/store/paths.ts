import { join } from 'node:path';

/** The store's folder of files and large values. */
export const FILES = 'uploads';

export function fileKeyOf(id: string): string {
  return `${FILES}/${id}`;
}

/** The values of plugins' `ctx.state`. */
export function valuesIn(stateDir: string): string {
  return join(stateDir, 'state');
}
