import { randomUUID } from 'node:crypto';
import { mkdir, open } from 'node:fs/promises';
import { join } from 'node:path';
import type { AuditOutcome } from '../../resources/audit.ts';
import { CallError } from '../../envelope/call-error.ts';
import type { Settings } from '../../host/settings.ts';
import { instanceId } from '../../host/telemetry/log.ts';
import { Refusal } from '../../plugins/problem.ts';
import { auditFolderOf, FORMAT, type Intent, type Result } from './lines.ts';

/** What an operator asks for. It never holds a payload. */
export interface Command {
  /** Such as `schedule.delete`. */
  readonly action: string;
  readonly target: string;
  /** The operator's own words, such as a reason. */
  readonly note?: string;
}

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
    const file = await open(join(this.#folder, `${this.#host}.jsonl`), 'a');
    try {
      await file.write(`\n${JSON.stringify(line)}`);
      await file.datasync();
    } finally {
      await file.close();
    }
  }
}

export function auditOf(settings: Pick<Settings, 'stateDir' | 'service'>): Audit {
  return new Audit(settings);
}

function outcomeOfError(error: unknown): AuditOutcome {
  if (error instanceof Refusal) return 'rejected';
  if (!(error instanceof CallError)) return 'unknown';
  if (error.status < 500) return 'rejected';
  return UNSENT.includes(error.code) ? 'failed' : 'unknown';
}
