import { hash } from 'node:crypto';

/** An outside id as the end of a run's id. One that would not be readable there is replaced by its digest. */
export function runKeyOf(id: string): string {
  return /^[\w.:@-]{1,128}$/.test(id) ? id : `~${hash('sha256', id, 'base64url')}`;
}
