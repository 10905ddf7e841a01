import { join } from 'node:path';
import { isStoredId } from '../schema/upload.ts';

export { isStoredId };

/** The store's folder of files and large values. */
export const FILES = 'uploads';

export function fileKeyOf(id: string): string {
  return `${FILES}/${id}`;
}

export function storeIn(stateDir: string): string {
  return join(stateDir, FILES);
}

/** The values of plugins' `ctx.state`. */
export function valuesIn(stateDir: string): string {
  return join(stateDir, 'state');
}

/** An id may have come from a caller, so one of any other form has no path. */
export function storedPath(store: string, id: string): string | undefined {
  return isStoredId(id) ? join(store, id) : undefined;
}
