// An audit file is JSON lines: for each command an intent, and later a result with the same id.
import { randomUUID } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { CallError } from '../common/failure.ts';
import { Refusal } from '../common/problem.ts';
import type { AuditFilter, AuditOutcome, AuditPage, AuditRecord } from '../resources/audit.ts';
import type { Settings } from '../settings/settings.ts';
import { instanceId } from '../telemetry/log.ts';

const FORMAT = 1;

const MAX_NOTE_LENGTH = 256;
const MAX_TARGET_LENGTH = 1000;

/** The host fails with these before it has sent anything. */
const UNSENT: readonly string[] = [
  'temporal-unavailable',
  'temporal-error',
  'storage-unavailable',
  'starting',
  'stopping',
];

interface Line {
  readonly format: number;
  readonly id: string;
  /** An ISO 8601 time in UTC. */
  readonly at: string;
}

interface Intent extends Line {
  readonly service: string;
  readonly host: string;
  readonly action: string;
  readonly target: string;
  readonly note?: string;
}

interface Result extends Line {
  readonly outcome: AuditOutcome;
  /** The failure's code. Its message could quote a payload. */
  readonly code?: string;
}

/** What an operator asks for. It never holds a payload. */
export interface Command {
  /** Such as `schedule.delete`. */
  readonly action: string;
  readonly target: string;
  /** The operator's own words, such as a reason. */
  readonly note?: string;
}

/** The audit file of this process. Only this process appends to it, so hosts can share the folder over a network. */
export class Audit {
  readonly #service: string;
  readonly #host: string;
  readonly #folder: string;

  constructor({ stateDir, service }: Pick<Settings, 'stateDir' | 'service'>) {
    this.#service = service;
    this.#host = instanceId(service);
    this.#folder = auditFolderOf(stateDir);
  }

  /** Carries a command out, once its intent is on disk. Without a stored outcome, it reads as `unknown`. */
  async record<T>(
    { action, target, note }: Command,
    act: () => Promise<T>,
    outcomeOf: (result: T) => AuditOutcome = () => 'succeeded',
  ): Promise<T> {
    const id = randomUUID();
    const stamp = (): Pick<Intent, 'format' | 'id' | 'at'> => ({ format: FORMAT, id, at: new Date().toISOString() });
    const intent: Intent = {
      ...stamp(),
      service: this.#service,
      host: this.#host,
      action,
      target: target.slice(0, MAX_TARGET_LENGTH),
      note: note?.slice(0, MAX_NOTE_LENGTH),
    };
    await this.#append(intent).catch((error: NodeJS.ErrnoException) => {
      const message = `the command was not sent: its intent cannot be written in ${this.#folder} (${error.code})`;
      const remedy = error.code === 'ENOSPC' ? 'make room on its disk' : 'make the state folder writable';
      throw new CallError({ code: 'audit-unavailable', message: `${message}; ${remedy}` });
    });

    // What has been done cannot be taken back, so the operator hears of it even if the disk has since filled up.
    const conclude = (result: Pick<Result, 'outcome' | 'code'>): Promise<void> =>
      this.#append({ ...stamp(), ...result }).catch(() => {});
    try {
      const result = await act();
      await conclude({ outcome: outcomeOf(result) });
      return result;
    } catch (error) {
      await conclude({ outcome: outcomeOfError(error), code: error instanceof CallError ? error.code : undefined });
      throw error;
    }
  }

  /** The leading line break keeps a record whole even when a crash has cut the one before it short. */
  async #append(line: Intent | Result): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    // The end of a host's id has its machine and its process, and the start any name of a queue.
    const name = this.#host.replace(/[^\w.-]/g, '_').slice(-200);
    const file = await open(join(this.#folder, `${name}.jsonl`), 'a');
    try {
      await file.write(`\n${JSON.stringify(line)}`);
      await file.datasync();
    } finally {
      await file.close();
    }
  }
}

function outcomeOfError(error: unknown): AuditOutcome {
  if (error instanceof Refusal) return 'rejected';
  if (!(error instanceof CallError)) return 'unknown';
  if (error.status < 500) return 'rejected';
  return UNSENT.includes(error.code) ? 'failed' : 'unknown';
}

function auditFolderOf(stateDir: string): string {
  return join(stateDir, 'audit');
}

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
