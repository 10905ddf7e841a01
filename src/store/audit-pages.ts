import type { Readable } from 'node:stream';
import type { AuditFilter, AuditPage, AuditRecord } from '../resources/audit.ts';
import { AUDIT, lineOf, SEGMENT_SPAN_MS, segmentNamed } from './audit-format.ts';
import { UnsealingError } from './sealed.ts';
import type { Store } from './store.ts';

const READS_AT_ONCE = 8;

/** A file of the audit, and the times between which its commands began. */
interface AuditFile {
  readonly key: string;
  readonly from: number;
  readonly until: number;
}

/** The commands of every host that has this store, newest first. Only files that could add to the page are read. */
export async function readAudit(store: Store, filter: AuditFilter & { limit: number }): Promise<AuditPage> {
  const newest = (records: AuditRecord[]): AuditRecord[] =>
    records.sort((a, b) => (positionOf(a) < positionOf(b) ? 1 : -1)).slice(0, filter.limit + 1);
  const pageStart = Date.parse(filter.page?.split('_')[0] ?? '');
  const files = (await filesOf(store)).filter(({ from }) => !(from > pageStart)).sort((a, b) => b.until - a.until);

  const damage = { lines: 0 };
  let kept: AuditRecord[] = [];
  const read = async ({ key }: AuditFile): Promise<void> => {
    for await (const record of recordsIn(store, key, damage))
      if (matches(record, filter) && kept.push(record) > 2 * filter.limit + 2) kept = newest(kept);
  };
  for (let next = 0; next < files.length; next += READS_AT_ONCE) {
    const oldest = Date.parse(kept[filter.limit]?.at ?? '');
    const wanted = files.slice(next, next + READS_AT_ONCE).filter(({ until }) => !(until < oldest));
    if (wanted.length === 0) break;
    await Promise.all(wanted.map(read));
    kept = newest(kept);
  }
  const records = kept.slice(0, filter.limit);
  const last = kept.length > records.length ? records.at(-1) : undefined;
  return { records, next: last && positionOf(last), unreadableLines: damage.lines };
}

async function filesOf(store: Store): Promise<AuditFile[]> {
  const keys = new Set<string>();
  for await (const { key } of store.list(AUDIT))
    if (key.endsWith('.jsonl') && !key.includes('/', AUDIT.length + 1)) keys.add(key);
  const named = [...keys].map((key) => ({ key, writer: undefined, startedAt: 0, ...segmentNamed(key) }));
  const nextStarts = new Map<string, number>();
  return named
    .sort((a, b) => b.startedAt - a.startedAt)
    .map(({ key, writer, startedAt: from }) => {
      if (writer === undefined) return { key, from, until: Number.MAX_SAFE_INTEGER };
      const until = Math.min(from + SEGMENT_SPAN_MS, nextStarts.get(writer) ?? Infinity);
      nextStarts.set(writer, from);
      return { key, from, until };
    });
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

/** A file that this host has no key for counts as one unreadable line, and does not hide the others. */
async function* recordsIn(store: Store, key: string, damage: { lines: number }): AsyncGenerator<AuditRecord> {
  const object = await store.open(key);
  if (!object) return;
  const open = new Map<string, AuditRecord>();
  try {
    for await (const text of linesOf(object.content)) {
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
  } catch (error) {
    if (!(error instanceof UnsealingError)) throw error;
    damage.lines += 1;
  }
  yield* open.values();
}

/** Node's `readline` also ends a line at U+2028, which JSON leaves as it is. */
async function* linesOf(content: Readable): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of content.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop()!;
    yield* lines;
  }
  yield rest;
}
