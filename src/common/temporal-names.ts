/** Temporal's default for `limit.maxIDLength`, which holds for types, queues and ids. */
export const MAX_NAME_BYTES = 1000;

/** Why Temporal cannot have a queue or a type of this name. It completes a sentence that starts with "it". */
export function nameFault(name: string): string | undefined {
  if (name.trim() === '') return 'is empty';
  if (/[\p{Cc}\p{Cs}]/u.test(name)) return 'has a control character';
  if (new TextEncoder().encode(name).length > MAX_NAME_BYTES) return `is longer than ${MAX_NAME_BYTES} bytes`;
  return undefined;
}

/** backplane's rule for a service's name, and so for its queue. */
export const PLATFORM_SERVICE = /^[a-z][a-z0-9-]*$/;

/** Why Temporal's SQL stores cannot find the runs of a queue or a workflow type: they match no escaped character. */
export function listingFault(name: string): string | undefined {
  return /["\\]/.test(name) ? 'has " or \\, and Temporal cannot list runs by such a name' : undefined;
}

/** The same as `nameFault`, for the queue that a host serves. */
export function serviceFault(queue: string): string | undefined {
  if (queue.startsWith('/_sys/')) return "starts with /_sys/, as Temporal's own queues do";
  return nameFault(queue) ?? listingFault(queue);
}

export function withoutPrefix(name: string, prefix: string): string {
  return name.startsWith(prefix) ? name.slice(prefix.length) : name;
}
