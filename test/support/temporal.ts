import { randomBytes } from 'node:crypto';
import { inject } from 'vitest';

export { privateTemporal, startPrivateTemporal, temporalCli, type PrivateTemporal } from './temporal-server.ts';

/** The server that the whole suite shares. Tests keep apart on it by using a queue each. */
export function temporalAddress(): string {
  return inject('temporalAddress');
}

/** A task queue that no other test uses. It is also a valid service name. */
export function uniqueQueue(prefix = 'test'): string {
  return `${prefix}-${randomBytes(6).toString('hex')}`;
}
