import { createReadStream, existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { AuditFilter, AuditPage, AuditRecord } from '../../resources/audit.ts';
import { auditFolderOf, FORMAT, type Intent, type Result } from './lines.ts';

/** The commands of every host that shares a state folder, newest first. Memory grows with the page, not the audit. */
export async function readAudit(stateDir: string, filter: AuditFilter & { limit: number }): Promise<AuditPage> {
  const folder = auditFolderOf(stateDir);
  const files = existsSync(folder) ? (await readdir(folder)).filter((name) => name.endsWith('.jsonl')) : [];
  const newest = (records: AuditRecord[]): AuditRecord[] =>
    records.sort((a, b) => (positionOf(a) < positionOf(b) ? 1 : -1)).slice(0, filter.limit + 1);

  const damage = { lines: 0 };
  let kept: AuditRecord[] = [];
  for (const name of files) {
    for await (const record of recordsIn(join(folder, name), damage)) {
      if (matches(record, filter) && kept.push(record) > 2 * filter.limit + 2) kept = newest(kept);
    }
  }
  kept = newest(kept);
  const records = kept.slice(0, filter.limit);
  const last = kept.length > records.length ? records.at(-1) : undefined;
  return { records, next: last && positionOf(last), unreadableLines: damage.lines };
}

function positionOf({ at, id }: AuditRecord): string {
  return `${at}_${id}`;
}

function matches(record: AuditRecord, { action, target, outcome, page }: AuditFilter): boolean {
  return (
    (action === undefined || record.action === action || record.action.startsWith(`${action}.`)) &&
    (target === undefined || record.target === target) &&
    (outcome === undefined || record.outcome === outcome) &&
    (page === undefined || positionOf(record) < page)
  );
}

async function* recordsIn(file: string, damage: { lines: number }): AsyncGenerator<AuditRecord> {
  const open = new Map<string, AuditRecord>();
  for await (const text of createInterface({ input: createReadStream(file), crlfDelay: Infinity })) {
    if (text === '') continue;
    const line = lineOf(text);
    const begun = line && open.get(line.id);
    if (line && 'action' in line) {
      const { format: _, ...intent } = line;
      open.set(line.id, { ...intent, outcome: 'unknown' });
    } else if (line && begun) {
      open.delete(line.id);
      yield { ...begun, outcome: line.outcome, code: line.code, endedAt: line.at };
    } else damage.lines += 1;
  }
  yield* open.values();
}

/** Undefined for a line that a crash cut short, and for one in a later format. */
function lineOf(text: string): Intent | Result | undefined {
  try {
    const line = JSON.parse(text) as Intent | Result;
    return line.format === FORMAT ? line : undefined;
  } catch {
    return undefined;
  }
}
