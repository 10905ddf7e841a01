import type { RelayConfig } from '../relay/catalogue.ts';

/** Has either `command` or `url`. */
export interface McpConfig extends RelayConfig {
  readonly command?: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly url?: string;
}
