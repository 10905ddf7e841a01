import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Environment } from '../settings/platform.ts';
import { DESCRIPTOR_FILES } from './build/folders.ts';
import { variablesNamedIn } from './config.ts';
import type { Descriptor } from './plugin.ts';

/** The host's own settings, which hold its tokens, keys and certificates. */
const HOST_ONLY = /^(?:RISER|TEMPORAL|BACKPLANE|CONSUL)_|^OTEL_EXPORTER_/i;

/** They describe the machine, and the system and libraries read them unasked, so naming one does not make it a secret. */
const ORDINARY = new RegExp(
  `^(?:${[
    'PATH|HOME|USER|LOGNAME|SHELL|PWD|HOSTNAME|TERM|TZ|LANG|LANGUAGE|LC_\\w+|TMPDIR|TMP|TEMP|XDG_\\w+|CI',
    'NODE_(?:ENV|OPTIONS|PATH|EXTRA_CA_CERTS)|SSL_CERT_(?:FILE|DIR)|(?:DY)?LD_LIBRARY_PATH|(?:HTTPS?|ALL|NO)_PROXY',
    'PATHEXT|COMSPEC|SYSTEMROOT|USERNAME|USERPROFILE|(?:LOCAL)?APPDATA',
  ].join('|')})$`,
  'i',
);

type Watcher = (names: readonly string[]) => void;

/**
 * Decides which of the host's variables each plugin sees: none of the host's own, and none that only another plugin or
 * a flow names. A variable that has been named stays a secret for the life of the host.
 */
export class PluginEnvironment {
  readonly #variables: Environment;
  readonly #secrets = new Set<string>();
  readonly #watchers = new Set<Watcher>();

  constructor(variables: Environment) {
    this.#variables = variables;
  }

  /** Reads the files as text, so that one which is refused or passed over keeps its secrets too. */
  readProject({ pluginsDir, flowsDir }: { pluginsDir: string; flowsDir: string }): void {
    const descriptors = pathsIn(pluginsDir).flatMap((folder) => DESCRIPTOR_FILES.map((name) => join(folder, name)));
    const flows = pathsIn(flowsDir).filter((file) => /\.ya?ml$/i.test(file));
    this.withholdNamedIn([...descriptors, ...flows].map(textOf).join('\n'));
  }

  withholdNamedIn(text: string): void {
    const names = variablesNamedIn(text).filter((name) => !this.#secrets.has(name) && !ORDINARY.test(name));
    for (const name of names) this.#secrets.add(name);
    const present = names.filter((name) => this.#variables[name] !== undefined && !HOST_ONLY.test(name));
    for (const watcher of this.#watchers) watcher(present);
  }

  /** What a plugin starts with. Until `leave` is called, `onWithheld` hears of the variables that it must give up. */
  join({ config }: Descriptor, onWithheld: Watcher): { env: Record<string, string>; leave: () => void } {
    const written = JSON.stringify(config);
    this.withholdNamedIn(written);
    const own = new Set(variablesNamedIn(written));
    const watcher: Watcher = (names) => {
      const others = names.filter((name) => !own.has(name));
      if (others.length > 0) onWithheld(others);
    };
    this.#watchers.add(watcher);
    const visible = Object.entries(this.#variables).filter(
      ([name, value]) => value !== undefined && !HOST_ONLY.test(name) && (own.has(name) || !this.#secrets.has(name)),
    );
    return { env: Object.fromEntries(visible) as Record<string, string>, leave: () => this.#watchers.delete(watcher) };
  }
}

function pathsIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}

function textOf(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
