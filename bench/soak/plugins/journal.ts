import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface JournalInput {
  id: number;
  ms: number;
  failFirst: boolean;
}

export interface JournalEntry {
  id: number;
  key: string;
  attempt: number;
}

interface Context {
  info: { key: string; attempt: number };
  config: { file: string };
}

/** Writes each attempt down before it works, so that one which is killed still leaves its key. */
export async function Journal({ id, ms, failFirst }: JournalInput, { info, config }: Context): Promise<{ id: number }> {
  const entry: JournalEntry = { id, key: info.key, attempt: info.attempt };
  appendFileSync(config.file, `${JSON.stringify(entry)}\n`);
  await sleep(ms);
  if (failFirst && info.attempt === 1) throw new Error('The first attempt fails on purpose.');
  return { id };
}
