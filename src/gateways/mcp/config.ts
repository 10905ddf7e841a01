import type { OAuthClient } from '../oauth/endpoint.ts';
import type { RelayConfig } from '../relay/calls.ts';

/** Has either `command` or `url`. */
export interface McpConfig extends RelayConfig {
  readonly command?: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly url?: string;
  readonly oauth?: OAuthClient & { readonly tokenUrl: string; readonly resource?: string };
}
