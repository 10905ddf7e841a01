import type { Problem } from '../../plugins/problem.ts';
import { parseWithDigits, storeDigits, writeWithDigits } from '../../schema/digits.ts';
import { checksumOf } from './checksum.ts';
import type { Revision } from './revision.ts';

const NEWEST_FORMAT = 2;
const FILE_NAME = /^(?:(?!0000)\d{4}|[1-9]\d{4,})\.json$/;
const CONFLICT_MARKER = /^(?:<{7}|={7}|>{7})/;
const REQUIRED_TEXT = ['activity', 'recordedAt', 'plugin', 'checksum'];
const OPTIONAL_TEXT = ['version', 'release', 'verdict', 'acceptedBreak', 'retired', 'salt'];

export const RESTORE = 'Restore it from version control.';

/** A file that holds no usable revision. `plugin` is the owner that it names, when that much is legible. */
export interface Damage {
  readonly problem: Problem;
  readonly plugin?: string;
}

export function fileNameOf(revision: number): string {
  return `${String(revision).padStart(4, '0')}.json`;
}

/** The revision that a file holds, going by its name; undefined for any other file, such as an editor's backup. */
export function revisionNumberOf(fileName: string): number | undefined {
  return FILE_NAME.test(fileName) ? Number.parseInt(fileName, 10) : undefined;
}

/** A revision takes the oldest format that holds it, so that older hosts read all that they can judge by. */
function formatOf({ salt, exact }: Revision): number {
  return salt !== undefined || exact ? NEWEST_FORMAT : 1;
}

export function formatRevision(revision: Revision): string {
  return `${writeWithDigits({ format: formatOf(revision), ...revision }, 2)}\n`;
}

/** Reads the text of `file`, which by its path must be this revision of this activity. */
export function parseRevision(text: string, file: string, activity: string, revision: number): Revision | Damage {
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
