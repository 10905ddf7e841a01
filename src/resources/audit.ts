export const AUDIT_OUTCOMES = ['succeeded', 'partial', 'rejected', 'failed', 'unknown'] as const;

/** `rejected` and `failed` changed nothing. `unknown` may have: no reply came, or the host died first. */
export type AuditOutcome = (typeof AUDIT_OUTCOMES)[number];

/** One operator command. */
export interface AuditRecord {
  id: string;
  /** When its intent was recorded. */
  at: string;
  service: string;
  host: string;
  action: string;
  target: string;
  note?: string;
  outcome: AuditOutcome;
  /** The code of the failure. */
  code?: string;
  /** Absent while it runs, and if its host died. */
  endedAt?: string;
}

export interface AuditFilter {
  /** An action, such as `schedule.delete`, or a group of them, such as `schedule`. */
  action?: string;
  target?: string;
  outcome?: AuditOutcome;
  limit?: number;
  /** The `next` of the page before. */
  page?: string;
}

export interface AuditPage {
  records: AuditRecord[];
  next?: string;
  /** Lines that a crash cut short, or that a later version of Riser wrote. */
  unreadableLines: number;
}
