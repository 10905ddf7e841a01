import type { RelayConfig } from '../relay/config.ts';

export interface GrpcConfig extends RelayConfig {
  readonly address: string;
  readonly descriptors: readonly string[];
  readonly tls?: boolean;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}
