import type { Location } from '../common/problem.ts';
import type { Contract, Role, Schema } from '../schema/contract.ts';
import type { Skipped } from './author/context.ts';
import type { Exported } from '../schema/exported.ts';
import type { Modules } from './modules.ts';

/** One activity of a plugin, with every default applied. A workflow has the same shape, and a `kind` in its contract. */
export interface Activity {
  readonly name: string;
  /** The export that handles it: its name without the plugin's prefix. */
  readonly handler: string;
  readonly description?: string;
  readonly contract: Contract;
  /** What a caller uses unless it says otherwise. */
  readonly startToCloseMs: number;
  readonly heartbeatMs?: number;
  readonly attempts: number;
  readonly limits?: Limits;
  readonly declaredAt: Location;
  /** For the gate's findings. It is no part of the contract, so moving a type changes no checksum. */
  readonly sources?: Partial<Record<Role, SchemaSources>>;
  /** Its schemas were all made from code, so it needs no generated types. */
  readonly isFromTypes?: boolean;
  /** Whether a library has exported its input's JSON, where the descriptor does not say how to read that. */
  readonly exported?: Exported;
  /** The schemas that the descriptor names as `FILE#export`. Their refinements run in the plugin's threads. */
  readonly schemaExports?: Partial<Record<Role, SchemaExport>>;
}

/** When a call may begin. A `key`, and `fairness`, is a JSON Pointer into the input. */
export interface Limits {
  readonly throttle?: { readonly calls: number; readonly perMs: number; readonly key?: string };
  readonly maxRunning?: { readonly calls: number; readonly key?: string };
  /** From 1, which goes first, to 5. */
  readonly priority?: number;
  readonly fairness?: string;
}

export interface SchemaExport extends Required<ExportRef> {
  /** For a workflow or a hook: the JSON Schema of what it takes, which need not be that of what it makes. */
  readonly takes?: Schema;
}

/**
 * Where the parts of a schema were written: by file, and then by the part's JSON Pointer in the schema. A part of code
 * has its line and column; if it names a type that is written elsewhere, that stands under its pointer and a `/`.
 * A part of a YAML or JSON file has its pointer in that file, which also leads to all below it.
 */
export type SchemaSources = Record<string, Record<string, readonly [line?: number, column?: number] | string>>;

/** An operation that a plugin calls and does not implement. Its time-out is `startToCloseMs`. */
export interface Hook extends Activity {
  readonly required: boolean;
}

/** How much of the host a plugin may take. What is left out depends on the machine. */
export interface PluginBounds {
  readonly isolation: 'thread' | 'process';
  readonly threads?: number;
  readonly concurrency: number;
  readonly queue: number;
  readonly memoryBytes: number;
  readonly startTimeoutMs: number;
  readonly resident: boolean;
}

/** A module, and one of its exports if the descriptor names one. */
export interface ExportRef {
  readonly file: string;
  readonly name?: string;
}

/** What a descriptor with `calling: temporal` says of the worker whose code it serves. */
export interface AdoptedWorker {
  /** `main` is the worker's own program, and its activities are those that it gives to `Worker.create`. */
  readonly isWorker: boolean;
  /** Payloads that do not fit are refused, and unknown fields dropped. Otherwise both are only counted. */
  readonly enforce: boolean;
  readonly payloadConverter?: ExportRef;
  readonly failureConverter?: ExportRef;
  readonly payloadCodec?: ExportRef;
  readonly workflowInterceptors: readonly string[];
  /** The modules that are empty in workflow code. */
  readonly ignoreModules: readonly string[];
}

/** A descriptor with its defaults applied and its schemas read. Plain JSON, and free of secrets. */
export interface Descriptor {
  /** In a folder that has no descriptor, its `main`. */
  readonly file: string;
  readonly name: string;
  readonly version?: string;
  readonly description?: string;
  /** The module with its handlers. A plugin that has only workflows needs none. */
  readonly main?: string;
  /** The built-in gateway that `main` belongs to. */
  readonly uses?: string;
  /** Set when the code says which activities there are. Without an `activities` key, that is unless it has `describe`. */
  readonly contracts?: 'types' | 'types-unless-described';
  /** Set when the types show an export that `defineActivity` made, which may be in an installed package. */
  readonly hasDefinitions?: boolean;
  /** Set by `calling: temporal`. */
  readonly temporal?: AdoptedWorker;
  /** How often `describe` runs again. */
  readonly relearnMs?: number;
  readonly prefix: string;
  /** As written: references to secrets are not yet read. */
  readonly config: Record<string, unknown>;
  readonly configSchema?: Schema;
  readonly bounds: PluginBounds;
  /** For all its activities together. */
  readonly limits?: Limits & { readonly declaredAt: Location };
  readonly activities: readonly Activity[];
  readonly workflows: readonly Activity[];
  readonly hooks: readonly Hook[];
  readonly triggers: readonly Activity[];
  /** The module with its workflow code. */
  readonly workflowsFile?: string;
}

/** The checked result of a plugin's `describe`. Plain JSON. */
export interface Learned {
  /** The same for equal activities, `skipped` and `memo`, on any host. */
  readonly digest: string;
  /** An ISO 8601 time in UTC. */
  readonly learnedAt: string;
  readonly activities: readonly Activity[];
  readonly skipped: readonly Skipped[];
  readonly memo: unknown;
}

/** Files that are compiled into one. */
export interface Bundle {
  readonly code: string;
  readonly sourceMap: string;
}

/** A plugin's workflow code, compiled for Temporal's sandbox. */
export interface WorkflowCode {
  readonly bundle: Bundle;
  /** The functions that it exports. Each is a workflow, whether or not it is declared. */
  readonly exports: readonly string[];
  /** The modules inside Temporal's SDK that it leaves to the sandbox. */
  readonly sdkModules?: readonly string[];
}

/** What is built from a plugin's files. It depends on nothing but those files, so it is cached by their content. */
export interface Build {
  readonly descriptor: Descriptor;
  readonly bundle: Modules;
  readonly workflows?: WorkflowCode;
  /** An adopted worker's payload converter and codec, without its other code. */
  readonly converters?: Modules;
  /** The fingerprint of each file that went into the build. */
  readonly sources: Readonly<Record<string, string>>;
  /** What its code read while it built its schemas, with the fingerprint of that. */
  readonly reads?: Reads & { readonly fingerprint: string };
  /** The functions that the module exports, once a thread has imported it. */
  readonly exports?: readonly string[];
}

/** What code has read besides its modules. */
export interface Reads {
  readonly variables: readonly string[];
  /** It listed the variables, so a new one counts too. */
  readonly listsVariables: boolean;
  /** A folder ends in a separator. */
  readonly files: readonly string[];
}

/** The exports that the descriptor names in the modules of its converters, where it does. */
export interface ConverterNames {
  readonly payloadConverter?: string;
  readonly failureConverter?: string;
}

export function converterNamesOf({ payloadConverter, failureConverter }: AdoptedWorker): ConverterNames {
  return { payloadConverter: payloadConverter?.name, failureConverter: failureConverter?.name };
}

/** The schemas of a plugin's hooks' inputs, by the names that its code uses. They say which getters a call reads. */
export type HookInputs = Readonly<Record<string, Schema | undefined>>;

export function operationsOf(plugin: Pick<Descriptor, 'activities' | 'workflows' | 'hooks' | 'triggers'>): Activity[] {
  return [...plugin.activities, ...plugin.workflows, ...plugin.hooks, ...plugin.triggers];
}

/** The modules in which the descriptor names a schema. */
export function schemaFilesOf(descriptor: Descriptor): string[] {
  const named = operationsOf(descriptor).flatMap(({ schemaExports = {} }) => Object.values(schemaExports));
  return [...new Set(named.map(({ file }) => file))];
}

export function hookInputsOf({ hooks }: Descriptor): HookInputs {
  return Object.fromEntries(hooks.map(({ handler, contract }) => [handler, contract.input]));
}

/** The functions that the host itself calls, which are no activities. */
export const SPECIAL_EXPORTS = ['setup', 'teardown', 'describe', 'handle'];

/** `send_mail`, `send mail` and `sendMail` all give `SendMail`. */
export function pascalCase(name: string): string {
  const words = name.split(/[^A-Za-z0-9]+/);
  return words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}
