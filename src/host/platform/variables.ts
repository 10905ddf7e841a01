import type { Environment } from '../../plugins/loading/config.ts';
import { parseDuration } from '../../plugins/quantities.ts';

/** The platform's names for what Temporal and Riser have names of their own. */
const SYNONYMS = {
  TEMPORAL_ADDR: 'TEMPORAL_ADDRESS',
  TEMPORAL_NS: 'TEMPORAL_NAMESPACE',
  TEMPORAL_API_KEY: 'TEMPORAL_API_KEY',
  TEMPORAL_TLS_ENABLED: 'TEMPORAL_TLS',
  TEMPORAL_TLS_CA: 'TEMPORAL_TLS_SERVER_CA_CERT_DATA',
  TEMPORAL_TLS_CERT: 'TEMPORAL_TLS_CLIENT_CERT_DATA',
  TEMPORAL_TLS_KEY: 'TEMPORAL_TLS_CLIENT_KEY_DATA',
  TEMPORAL_TLS_SERVER_NAME: 'TEMPORAL_TLS_SERVER_NAME',
  LOG_LEVEL: 'RISER_LOG_LEVEL',
};

/** The variables, with each of the platform's also under its usual name, unless that is set. */
export function withSynonyms(env: Environment): Environment {
  const added = Object.entries(SYNONYMS)
    .filter(([theirs, usual]) => env[`BACKPLANE_${theirs}`] && !env[usual])
    .map(([theirs, usual]) => [usual, env[`BACKPLANE_${theirs}`]] as const);
  return added.length === 0 ? env : { ...env, ...Object.fromEntries(added) };
}

/** Reads the `BACKPLANE_*` variables by the rest of their names. An empty one is unset. */
export class Variables {
  readonly #env: Environment;

  constructor(env: Environment) {
    this.#env = env;
  }

  text(name: string): string | undefined {
    return this.#env[`BACKPLANE_${name}`] || undefined;
  }

  list(name: string): string[] {
    const items = this.text(name)?.split(',') ?? [];
    return items.map((item) => item.trim()).filter(Boolean);
  }

  flag(name: string): boolean | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return /^(?:true|t|1)$/i.test(text) || (/^(?:false|f|0)$/i.test(text) ? false : this.refuse(name, 'true or false'));
  }

  milliseconds(name: string, fallback: string): number {
    return parseDuration(this.text(name) ?? fallback) || this.refuse(name, `a time with its unit, such as ${fallback}`);
  }

  port(name: string): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return /^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : this.refuse(name, 'a port, from 0 to 65535');
  }

  /** The first choice is the default. */
  choice(name: string, choices: readonly [string, ...string[]]): string {
    const text = this.text(name) ?? choices[0];
    return choices.includes(text) ? text : this.refuse(name, `${choices.join(' or ')}, which are all that Riser has`);
  }

  /** The value is never quoted, since it may be a secret. */
  refuse(name: string, expected: string): never {
    throw new Error(`BACKPLANE_${name} must be ${expected}.`);
  }
}
