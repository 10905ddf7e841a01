/** Temporal's default for `limit.maxIDLength`, which holds for types, queues and ids. */
export const MAX_NAME_BYTES = 1000;

/** Why Temporal cannot have a queue or a type of this name. It completes a sentence that starts with "it". */
export function nameFault(name: string, maxBytes = MAX_NAME_BYTES): string | undefined {
  if (name.trim() === '') return 'is empty';
  if (/[\p{Cc}\p{Cs}]/u.test(name)) return 'has a control character';
  if (new TextEncoder().encode(name).length > maxBytes) return `is longer than ${maxBytes} bytes`;
  return undefined;
}

/** backplane's rule for a service's name, and so for its queue. */
export const PLATFORM_SERVICE = /^[a-z][a-z0-9-]*$/;

/** The same as `nameFault`, for a queue. */
export function serviceFault(queue: string): string | undefined {
  return queue.startsWith('/_sys/') ? "starts with /_sys/, as Temporal's own queues do" : nameFault(queue);
}
