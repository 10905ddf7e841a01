import { isObject } from '../../common/json.ts';
import { nonRetryable } from '../author/errors.ts';

const FORMAT = 1;

/** One value of `ctx.state`, as it is stored. */
export interface Entry {
  /** Counts the writes, so that the newer of two entries is known without a clock. */
  readonly serial: number;
  readonly value: string;
  /** The hosts that wrote it share it through Temporal. */
  readonly inTemporal: boolean;
}

export interface Holder {
  readonly id: string;
  /** Changes with each `renew`. */
  readonly renewal: number;
}

/** Where one key's entry and its lock are kept. */
export interface Place {
  read(): Promise<Entry | undefined>;
  /** Replaces the entry in one step, and resolves when that would outlast a crash. */
  write(entry: Entry): Promise<void>;
  /** Gives the new holder's id, or undefined if the lock is taken. */
  lock(): Promise<string | undefined>;
  holder(): Promise<Holder | undefined>;
  renew(id: string): Promise<void>;
  /** Does nothing unless this holder has the lock. */
  unlock(id: string): Promise<void>;
}

export function writeEntry(entry: Entry): string {
  return JSON.stringify({ format: FORMAT, ...entry });
}

/** An entry that cannot be read is an error: it is never taken for a key that has no value. */
export function readEntry(text: string, where: string): Entry {
  let stored: unknown;
  try {
    stored = JSON.parse(text);
  } catch {
    // The parser's own error would quote the value.
  }
  const { format, serial, value, inTemporal } = isObject(stored) ? stored : ({} as Record<string, unknown>);
  if (typeof format === 'number' && format > FORMAT)
    throw nonRetryable(new Error(`${where} is in format ${format}, and this version reads ${FORMAT}; upgrade Riser`));
  if (typeof serial !== 'number' || typeof value !== 'string')
    throw nonRetryable(new Error(`${where} is damaged; restore it from a back-up, or delete it`));
  return { serial, value, inTemporal: inTemporal === true };
}
