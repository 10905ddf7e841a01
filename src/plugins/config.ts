import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { childPointer, pointerKeys } from '../common/pointer.ts';
import { Refusal, shortPath } from '../common/problem.ts';
import { DecodeError, type Violation } from '../schema/contract.ts';
import type { Environment } from '../settings/platform.ts';
import { DESCRIPTOR_FILES } from './build/folders.ts';
import type { Descriptor } from './plugin.ts';

/** What `ctx.config` holds, and the values in it that must never be shown. */
export interface Config {
  readonly values: Record<string, unknown>;
  readonly secrets: readonly string[];
}

/** A problem at a JSON Pointer into `config`. */
type ConfigProblem = Violation & { remedy: string };

/** One `${env:…}` or `${file:…}`, at a JSON Pointer into `config`. */
interface Reference {
  readonly path: string;
  readonly kind: 'env' | 'file';
  readonly target: string;
  readonly value: string | undefined;
  /** No other text stands beside it. */
  readonly isWhole: boolean;
}

/** `$${` stands for a literal `${`. */
const REFERENCE = /\$\$\{|\$\{(env|file):([^}]*)\}/g;
export const ONLY_A_REFERENCE = /^\$\{(env|file):([^}]*)\}$/;
/** A variable as a shell or another tool spells it. Left alone, it would be sent on as the token. */
const MISSPELLED_REFERENCE = /(?<!\$)\$\{(?:ENV:|env\.)?([A-Z][A-Z0-9_]*)\}/;
/** The start of a reference to a variable, well spelled or not. In a file with a fault, it may have no end. */
const NAMED_VARIABLE = new RegExp(`\\$\\$\\{|\\$\\{env:\\s*([^\\s}"']+)|${MISSPELLED_REFERENCE.source}`, 'g');
const NUMBER_OR_BOOLEAN = /^(?:true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?)$/;

/** The variables that any text refers to. */
function variablesNamedIn(text: string): string[] {
  return [...text.matchAll(NAMED_VARIABLE)].flatMap(([, name, misspelled]) => name ?? misspelled ?? []);
}

/** Reads the references in a plugin's config and applies its schema. This runs at every load and is never cached. */
export async function resolveConfig(descriptor: Descriptor, environment: Environment): Promise<Config> {
  const { values, references } = substitute(descriptor, environment);
  const problems = [...likelyMistakesIn(descriptor.config), ...missingOnce(references).map(missingProblem)];
  if (problems.length > 0) throw await refusalOf(problems, descriptor.file);
  return decode(values, references, descriptor);
}

/** As `resolveConfig`, for a plugin that is only checked: a value is not judged if what it refers to is missing. */
export async function draftConfig(
  descriptor: Descriptor,
  environment: Environment,
): Promise<{ config: Config; missing: string[] }> {
  const { values, references } = substitute(descriptor, environment);
  const problems = likelyMistakesIn(descriptor.config);
  if (problems.length > 0) throw await refusalOf(problems, descriptor.file);
  const missing = missingOnce(references).map(({ kind, target }) => (kind === 'env' ? target : shortPath(target)));
  return { config: await decode(values, references, descriptor), missing };
}

function substitute(
  { config, file }: Descriptor,
  environment: Environment,
): { values: Config['values']; references: Reference[] } {
  const references: Reference[] = [];
  const values = mapStrings(config, (text, path) =>
    text.replace(REFERENCE, (_match, kind: Reference['kind'] | undefined, written: string) => {
      if (kind === undefined) return '${';
      const target = kind === 'env' ? written.trim() : resolve(dirname(file), written.trim());
      const value = kind === 'env' ? environment[target] : readSecretFile(target);
      references.push({ path, kind, target, value, isWhole: ONLY_A_REFERENCE.test(text) });
      return value ?? '';
    }),
  );
  return { values: values as Config['values'], references };
}

/** The first reference to each variable or file that is missing. */
function missingOnce(references: readonly Reference[]): Reference[] {
  const missing = references.filter(({ value }) => value === undefined);
  return missing.filter((each) => each === missing.find(({ target }) => target === each.target));
}

/** A variable is always text, so where the schema refuses one that spells a number or a boolean, it is read as that. */
async function decode(
  values: Config['values'],
  references: readonly Reference[],
  { configSchema: schema, file }: Descriptor,
): Promise<Config> {
  if (schema === undefined) return { values, secrets: references.flatMap(({ value }) => value ?? []) };
  const [{ compileDecoder }, { isDeclaredPublic }] = await Promise.all([
    import('../schema/decoder.ts'),
    import('../schema/secrets.ts'),
  ]);
  const referenced = new Set(references.filter(({ isWhole }) => isWhole).map(({ path }) => path));
  const secrets = references.flatMap(({ path, value }) =>
    isDeclaredPublic(schema, path, values) ? [] : (value ?? []),
  );
  const dropped = new Set<string>();
  const decoder = compileDecoder(schema, { role: 'input', relay: false, onDropped: (path) => dropped.add(path) });
  const attempt = (candidate: unknown): Record<string, unknown> | DecodeError => {
    try {
      return decoder.parse(JSON.stringify(candidate)) as Record<string, unknown>;
    } catch (error) {
      if (error instanceof DecodeError) return error;
      throw error;
    }
  };

  let result = attempt(values);
  if (result instanceof DecodeError) {
    const refused = new Set(result.violations.map(({ path }) => path));
    const retype = (text: string, path: string): unknown =>
      refused.has(path) && referenced.has(path) && NUMBER_OR_BOOLEAN.test(text) ? JSON.parse(text) : text;
    result = attempt(mapStrings(values, retype));
  }

  const remedy = 'Make config and configSchema agree.';
  const unknown = [...dropped].map((path) => ({ path, message: 'is not in configSchema', remedy }));
  // A union or a condition reports a member's fault at the object around it.
  const isUnjudged = ({ path }: Violation): boolean =>
    references.some((each) => each.value === undefined && `${each.path}/`.startsWith(`${path}/`));
  const violations = result instanceof DecodeError ? result.violations.filter((each) => !isUnjudged(each)) : [];
  const problems = [...unknown, ...violations.map((violation) => ({ ...violation, remedy }))];
  if (problems.length > 0) throw await refusalOf(problems, file);
  if (result instanceof DecodeError) return { values, secrets };
  return { values: result, secrets: [...secrets, ...decoder.secretsIn(result)] };
}

/** Finds the values that would reach the plugin as something other than what their author meant. */
function likelyMistakesIn(config: unknown): ConfigProblem[] {
  const problems: ConfigProblem[] = [];
  mapScalars(config, '', (value, path) => {
    const [written, name] = (typeof value === 'string' && MISSPELLED_REFERENCE.exec(value)) || [];
    if (written) {
      const remedy = `Write \${env:${name}} for the variable, or $${written} for that very text.`;
      problems.push({ path, message: `has ${written}, which is not a reference`, remedy });
    } else if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
      problems.push({ path, message: 'is an integer too large to hold exactly', remedy: 'Put it in quotes.' });
    }
  });
  return problems;
}

function mapStrings(value: unknown, change: (text: string, path: string) => unknown): unknown {
  return mapScalars(value, '', (scalar, path) => (typeof scalar === 'string' ? change(scalar, path) : scalar));
}

function mapScalars(value: unknown, path: string, change: (scalar: unknown, path: string) => unknown): unknown {
  if (typeof value !== 'object' || value === null) return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapScalars(item, `${path}/${index}`, change));
  const entries = Object.entries(value).map(([key, each]) => [key, mapScalars(each, childPointer(path, key), change)]);
  return Object.fromEntries(entries);
}

/** The line end that an editor or `echo` adds is not part of the secret. */
export function readSecretFile(file: string): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).replace(/\r?\n$/, '');
  } catch {
    return undefined;
  }
}

function missingProblem({ path, kind, target }: Reference): ConfigProblem {
  if (kind === 'env') {
    const message = `needs the environment variable ${target}, which is not set`;
    return {
      path,
      message,
      remedy: `Set ${target} in the host's environment. "riser dev" and "riser check" also read .env.`,
    };
  }
  const message = `needs the file ${shortPath(target)}, which cannot be read as UTF-8 text`;
  return { path, message, remedy: "Create the file, or correct the path: it is relative to the plugin's folder." };
}

async function refusalOf(problems: ConfigProblem[], file: string): Promise<Refusal> {
  const { readDocument } = await import('./descriptor/document.ts');
  const document = readDocument(file);
  return new Refusal(
    problems.map(({ path, message, remedy }) => {
      const keys = ['config', ...pointerKeys(path)];
      return { ...document.locate(keys), message: `${keys.join('.')} ${message}`, remedy };
    }),
  );
}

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

/** A plugin's environment, and the values in it that its descriptor names. */
export interface Variables {
  readonly env: Readonly<Record<string, string>>;
  readonly secrets: readonly string[];
}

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
    return { env: this.#visibleWith(own), leave: () => this.#watchers.delete(watcher) };
  }

  /** What a plugin's code sees if its build imports it, which is before its descriptor has been read. */
  ofBuild(folder: string): Variables {
    const own = new Set(DESCRIPTOR_FILES.flatMap((name) => variablesNamedIn(textOf(join(folder, name)))));
    const env = this.#visibleWith(own);
    return { env, secrets: [...own].flatMap((name) => env[name] ?? []) };
  }

  #visibleWith(own: ReadonlySet<string>): Record<string, string> {
    const visible = Object.entries(this.#variables).filter(
      ([name, value]) => value !== undefined && !HOST_ONLY.test(name) && (own.has(name) || !this.#secrets.has(name)),
    );
    return Object.fromEntries(visible) as Record<string, string>;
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
