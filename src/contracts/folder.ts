// The contracts/ folder holds `<Activity>/<revision>.json`, and a file never changes once it is there.
//
// A revision is written under a temporary name and then hard-linked to its real one. The link appears whole or not at
// all and fails if the name is taken, so the file system itself picks the winner when two hosts record at once. There
// is no lock to be left behind: a host that is killed leaves at most a dot file, which readers skip.
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { link, mkdir, rm, writeFile } from 'node:fs/promises';
import { join, sep } from 'node:path';
import type { Problem } from '../common/problem.ts';
import type { Steps } from '../common/turns.ts';
import { parseWithDigits, storeDigits, writeWithDigits } from '../schema/digits.ts';
import { checksumOf, type Revision } from './revision.ts';

const NEWEST_FORMAT = 2;
const FILE_NAME = /^(?:(?!0000)\d{4}|[1-9]\d{4,})\.json$/;
const CONFLICT_MARKER = /^(?:<{7}|={7}|>{7})/;
const REQUIRED_TEXT = ['activity', 'recordedAt', 'plugin', 'checksum'];
const OPTIONAL_TEXT = ['version', 'release', 'verdict', 'acceptedBreak', 'retired', 'salt'];

const RESTORE = 'Restore it from version control.';

/** A file that holds no usable revision. `plugin` is the owner that it names, when that much is legible. */
interface Damage {
  readonly problem: Problem;
  readonly plugin?: string;
}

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

export function fileNameOf(revision: number): string {
  return `${String(revision).padStart(4, '0')}.json`;
}

/** The revision that a file holds, going by its name; undefined for any other file, such as an editor's backup. */
function revisionNumberOf(fileName: string): number | undefined {
  return FILE_NAME.test(fileName) ? Number.parseInt(fileName, 10) : undefined;
}

/** A revision takes the oldest format that holds it, so that older hosts read all that they can judge by. */
function formatOf({ salt, exact }: Revision): number {
  return salt !== undefined || exact ? NEWEST_FORMAT : 1;
}

function formatRevision(revision: Revision): string {
  return `${writeWithDigits({ format: formatOf(revision), ...revision }, 2)}\n`;
}

/** Reads the text of `file`, which by its path must be this revision of this activity. */
function parseRevision(text: string, file: string, activity: string, revision: number): Revision | Damage {
  const damage = (fault: string, remedy = RESTORE, line?: number): Damage => ({
    problem: { message: `Revision ${revision} of ${activity} ${fault}.`, remedy, file, line },
    plugin: /"plugin"\s*:\s*"([^"]+)"/.exec(text)?.[1],
  });

  let stored: unknown;
  try {
    stored = parseWithDigits(text.replace(/^\uFEFF/, ''));
  } catch {
    const conflict = text.split('\n').findIndex((line) => CONFLICT_MARKER.test(line));
    if (conflict < 0) return damage('is damaged: the file is cut short or is not JSON');
    const remedy = 'Keep the side that has been deployed, whole, then record the other with `riser check --write`.';
    return damage('has an unresolved merge conflict', remedy, conflict + 1);
  }

  if (!isObject(stored)) return damage('is damaged: the file does not hold a revision');
  const { format, ...fields } = stored;
  if (typeof format === 'number' && format > NEWEST_FORMAT) {
    return damage(
      `is in format ${format}, and this version of Riser reads up to format ${NEWEST_FORMAT}`,
      'Upgrade Riser.',
    );
  }
  if (typeof format !== 'number' || !isRevision(fields) || format < formatOf(fields)) {
    return damage('is damaged: a field is missing or has the wrong type');
  }
  if (format > formatOf(fields)) {
    const fault = `is in format ${format}, and has none of the keys that this version of Riser knows it by`;
    return damage(fault, 'Upgrade Riser, or restore the file from version control.');
  }
  if (fields.activity !== activity || fields.revision !== revision) {
    return damage(`is misplaced: the file holds revision ${fields.revision} of ${fields.activity}`);
  }
  if (checksumOf(fields.contract) !== fields.checksum) {
    const remedy = `${RESTORE} To change a contract, change the plugin; Riser records the new revision.`;
    return damage('was edited after it was recorded: its checksum does not match', remedy);
  }
  for (const schema of [fields.contract.input, fields.contract.output]) storeDigits(schema ?? true);
  return fields;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** The contract's own shape needs no test: its checksum vouches for it. */
function isRevision(fields: Record<string, unknown>): fields is Record<string, unknown> & Revision {
  return (
    REQUIRED_TEXT.every((key) => typeof fields[key] === 'string') &&
    OPTIONAL_TEXT.every((key) => fields[key] === undefined || typeof fields[key] === 'string') &&
    typeof fields.revision === 'number' &&
    isObject(fields.contract)
  );
}
