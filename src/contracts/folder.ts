// The contracts/ folder holds `<Activity>/<revision>.json`, and a file never changes once it is there.
//
// A name that some disk cannot hold, or would take for that of another folder, gets the folder `<words>~<digest>`. The
// files in it say whose it is.
//
// A revision is written under a temporary name and then hard-linked to its real one. The link appears whole or not at
// all and fails if the name is taken, so the file system itself picks the winner when two hosts record at once. There
// is no lock to be left behind: a host that is killed leaves at most a dot file, which readers skip.
import { hash, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { link, mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, join, sep } from 'node:path';
import type { Problem } from '../common/problem.ts';
import type { Steps } from '../common/turns.ts';
import { parseWithDigits, storeDigits, writeWithDigits } from '../schema/digits.ts';
import { checksumOf, type Revision } from './revision.ts';

const NEWEST_FORMAT = 2;
const FILE_NAME = /^(?:(?!0000)\d{4}|[1-9]\d{4,})\.json$/;
const CONFLICT_MARKER = /^(?:<{7}|={7}|>{7})/;
const REQUIRED_TEXT = ['activity', 'recordedAt', 'plugin', 'checksum'];
const OPTIONAL_TEXT = ['version', 'release', 'verdict', 'acceptedBreak', 'retired', 'salt'];

const PORTABLE_NAME = /^\w[\w.-]{0,254}(?<!\.)$/;
const WINDOWS_DEVICE = /^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)/i;
const DIGEST_MARK = '~';

const RESTORE = 'Restore it from version control.';

/** A file that holds no usable revision. `plugin` is the owner that it names, when that much is legible. */
interface Damage {
  readonly problem: Problem;
  readonly plugin?: string;
}

/** What one activity's folder holds. Its revisions are complete only when there is no damage. */
export interface ActivityLog {
  /** Its name in contracts/. Unset while nothing is on disk. */
  readonly folder?: string;
  readonly revisions: Revision[];
  readonly damage: Damage[];
}

/** The name of a new folder for an activity. `taken` has those of the other folders, in lower case. */
export function newFolderName(activity: string, taken: ReadonlySet<string>): string {
  const isOwn = PORTABLE_NAME.test(activity) && !WINDOWS_DEVICE.test(activity) && !taken.has(activity.toLowerCase());
  return isOwn ? activity : digestedName(activity);
}

function digestedName(activity: string): string {
  const words = activity.replace(/[^A-Za-z0-9]+/g, '_').slice(0, 60);
  return words + DIGEST_MARK + hash('sha256', activity).slice(0, 12);
}

/** The activity that a folder belongs to. If none of its files says so legibly, that is the folder's own name. */
export function activityIn(contractsDir: string, folderName: string): string {
  if (!folderName.includes(DIGEST_MARK)) return folderName;
  const folder = join(contractsDir, folderName);
  try {
    for (const fileName of readdirSync(folder).filter((each) => FILE_NAME.test(each))) {
      const [, quoted] =
        /"activity"\s*:\s*("(?:[^"\\]|\\.)*")/.exec(readFileSync(join(folder, fileName), 'utf8')) ?? [];
      const activity = quoted && (JSON.parse(quoted) as string);
      if (activity && digestedName(activity) === folderName) return activity;
    }
  } catch {
    // `readLog` meets the same fault, and reports it.
  }
  return folderName;
}

/** Throws when `contractsDir` exists and cannot be listed. */
export function listFolders(contractsDir: string): string[] {
  try {
    const entries = readdirSync(contractsDir, { withFileTypes: true });
    return entries.filter((entry) => !entry.isFile() && !entry.name.startsWith('.')).map((entry) => entry.name);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
}

export function* readLog(folder: string, activity: string): Steps<ActivityLog> {
  const log: ActivityLog = { folder: basename(folder), revisions: [], damage: [] };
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
export async function writeRevision(folder: string, revision: Revision): Promise<boolean> {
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

/** Two branches can each record an activity, one of them beside a name that differs only by case. */
export function doubled(activity: string, folder: string, other: string): Damage {
  const message = `${activity} has a second history, in ${other}.`;
  const remedy = 'Keep the folder that has been deployed, remove the other, and run `riser check --write`.';
  return { problem: { message, remedy, file: folder } };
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
