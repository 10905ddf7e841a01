import { parseSize } from '../../plugins/author/index.ts';

/** What one operation does differently from the rest. */
export interface Override {
  /** Takes the place of the operation's part of the activity's name. */
  readonly name?: string;
  readonly startToClose?: string;
  readonly attempts?: number;
}

/** The keys that every gateway has. schemas/gateways/ checks them, and fills in the lists and maps. */
export interface RelayConfig {
  readonly include: readonly string[];
  readonly exclude: readonly string[];
  readonly idempotent: readonly string[];
  readonly operations: Readonly<Record<string, Override>>;
  readonly startToClose: string;
  readonly maxAnswer: string;
  readonly headers: Readonly<Record<string, string>>;
}

export function maxAnswerBytes({ maxAnswer }: RelayConfig): number {
  return parseSize(maxAnswer) as number;
}

/** The configured headers, with their names in lower case. */
export function configuredHeaders({ headers }: RelayConfig): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}
