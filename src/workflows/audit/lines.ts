// An audit file is JSON lines: for each command an intent, and later a result with the same id.
import { join } from 'node:path';
import type { AuditOutcome } from '../../resources/audit.ts';

export const FORMAT = 1;

interface Line {
  readonly format: number;
  readonly id: string;
  /** An ISO 8601 time in UTC. */
  readonly at: string;
}

export interface Intent extends Line {
  readonly service: string;
  readonly host: string;
  readonly action: string;
  readonly target: string;
  readonly note?: string;
}

export interface Result extends Line {
  readonly outcome: AuditOutcome;
  /** The failure's code. Its message could quote a payload. */
  readonly code?: string;
}

export function auditFolderOf(stateDir: string): string {
  return join(stateDir, 'audit');
}
