import { join } from 'node:path';

/** The time at which a file expires, in milliseconds, and a UUID. */
const STORED_ID = /^\d{1,16}-[\da-f-]{36}$/;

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

export function isStoredId(id: string): boolean {
  return STORED_ID.test(id);
}

/** An id may have come from a caller, so one of any other form has no path. */
export function storedPath(store: string, id: string): string | undefined {
  return isStoredId(id) ? join(store, id) : undefined;
}
