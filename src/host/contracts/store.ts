// The contracts/ folder holds `<Activity>/<revision>.json`, and a file never changes once it is there.
//
// A revision is written under a temporary name and then hard-linked to its real one. The link appears whole or not at
// all and fails if the name is taken, so the file system itself picks the winner when two hosts record at once. There
// is no lock to be left behind: a host that is killed leaves at most a dot file, which readers skip.

import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { link, mkdir, rm, writeFile } from 'node:fs/promises';
import { join, sep } from 'node:path';
import type { Steps } from '../turns.ts';
import type { Damage } from './revision-file.ts';
import { fileNameOf, formatRevision, parseRevision, RESTORE, revisionNumberOf } from './revision-file.ts';
import type { Revision } from './revision.ts';

/** What one activity's folder holds. Its revisions are complete only when there is no damage. */
export interface ActivityLog {
  readonly revisions: Revision[];
  readonly damage: Damage[];
}

/** The activities that have a folder. Throws when `contractsDir` exists and cannot be listed. */
export function listActivities(contractsDir: string): string[] {
  try {
    const entries = readdirSync(contractsDir, { withFileTypes: true });
    return entries.filter((entry) => !entry.isFile() && !entry.name.startsWith('.')).map((entry) => entry.name);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
}

export function* readLog(contractsDir: string, activity: string): Steps<ActivityLog> {
  const folder = contractsDir + sep + activity;
  const log: ActivityLog = { revisions: [], damage: [] };
  try {
    const numbers = readdirSync(folder).flatMap((fileName) => revisionNumberOf(fileName) ?? []);
    let expected = 1;
    for (const number of numbers.sort((a, b) => a - b)) {
      if (number !== expected) log.damage.push(gap(folder, activity, expected));
      expected = number + 1;
      const file = folder + sep + fileNameOf(number);
      const read = parseRevision(readFileSync(file, 'utf8'), file, activity, number);
      if ('checksum' in read) log.revisions.push(read);
      else log.damage.push(read);
      yield;
    }
  } catch (error) {
    log.damage.push(unreadable(folder, error));
  }
  return log;
}

/** Returns false, having written nothing, when that revision already exists. */
export async function writeRevision(contractsDir: string, revision: Revision): Promise<boolean> {
  const folder = join(contractsDir, revision.activity);
  const draft = join(folder, `.${randomUUID()}.tmp`);
  await mkdir(folder, { recursive: true });
  try {
    await writeFile(draft, formatRevision(revision), { flush: true });
    await link(draft, join(folder, fileNameOf(revision.revision)));
    return true;
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return false;
    throw error;
  } finally {
    await rm(draft, { force: true });
  }
}

export function unreadable(path: string, error: unknown): Damage {
  const message = `The contract history cannot be read (${codeOf(error)}).`;
  return { problem: { message, remedy: 'Make it a folder whose files this user may read.', file: path } };
}

/** The system's name for a failure, such as EACCES. */
export function codeOf(error: unknown): string {
  return error instanceof Error && 'code' in error ? String(error.code) : String(error);
}

function gap(folder: string, activity: string, missing: number): Damage {
  const message = `Revision ${missing} of ${activity} is missing, though later ones are recorded.`;
  return { problem: { message, remedy: RESTORE, file: join(folder, fileNameOf(missing)) } };
}
