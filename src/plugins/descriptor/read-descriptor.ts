// Reads what a plugin declares: its descriptor file, and the result of its `describe`.
import { statSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { mayLoseDigits } from '../../common/exact-json.ts';
import { isObject } from '../../common/json.ts';
import { problemsOf, Refusal, shortPath } from '../../common/problem.ts';
import { parseWithDigits } from '../../schema/digits.ts';
import type { Skipped } from '../author/context.ts';
import { fingerprintOf } from '../build/cache.ts';
import { DESCRIPTOR_FILES } from '../build/folders.ts';
import { nameProblems } from '../names.ts';
import type { Activity, Descriptor } from '../plugin.ts';
import { declaredLimits, resolveSection, resolveSections } from './activities.ts';
import { ADOPTED_KEYS, moduleFinder, readAdopted } from './adopted.ts';
import { type Document, type FileDocument, readDocument } from './document.ts';
import { builtInKeys, checkFormat, describedActivitiesFormat, describedFormat, descriptorFormat } from './format.ts';
import { SchemaReader } from './schema-reader.ts';

const MAIN_FILES = ['index.ts', 'index.mts', 'index.js', 'index.mjs', 'index.cjs'];
const WORKFLOW_FILES = ['workflows.ts', 'workflows.mts', 'workflows.js', 'workflows.mjs', 'workflows.cjs'];

interface Described {
  /** Each as JSON, since it may come from a helper thread. */
  readonly activities: string[];
  /** The fingerprints of the schema files that it names. */
  readonly files: Record<string, string>;
  readonly skipped: Skipped[];
  readonly memo?: unknown;
  readonly etag?: string;
}

/** Reads the descriptor of a plugin folder. `onRead` hears of each file that the result depends on, present or not. */
export function readDescriptor(folder: string, onRead: (file: string) => void): Descriptor {
  const existing = (names: string[]): string[] => {
    const files = names.map((name) => resolve(folder, name));
    files.forEach((file) => onRead(file));
    return files.filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile());
  };
  const written = onlyDescriptor(existing(DESCRIPTOR_FILES));
  const file = written ?? existing(MAIN_FILES)[0];
  if (file === undefined) throw noPlugin(folder);
  const document: FileDocument =
    written === undefined ? { value: {}, locate: () => ({ file }), typedAs: () => undefined } : readDocument(file);
  const declared = checkFormat(descriptorFormat, withBuiltIn(withoutYamlQuirks(document), document), document);
  const schemas = new SchemaReader('authored', onRead);
  const prefix = declared.prefix ?? '';
  const { isolation, threads, concurrency, queue, resident, memory, startTimeout } = declared;
  const limits = declaredLimits(declared);
  const sections = resolveSections(declared, { file, document, schemas, prefix });
  const { activities, workflows, triggers } = sections;
  const find = moduleFinder(folder, document, onRead);
  const temporal = readAdopted(declared, document, find);
  const { workflowsPath, worker } = declared;
  const [workflowsFile] =
    workflowsPath === undefined ? existing(WORKFLOW_FILES) : [find(workflowsPath, ['workflowsPath'])];
  if (workflowsFile === undefined && workflows.length > 0) {
    const message = 'The plugin declares workflows, and has no workflows.ts';
    const remedy = `Put their code in ${shortPath(join(folder, 'workflows.ts'))}.`;
    throw new Refusal([{ ...document.locate(['workflows']), message, remedy }]);
  }
  // A gateway reads its overlays itself. As sources they are watched, wherever they are.
  if (declared.uses !== undefined)
    existing([declared.config.overlay].flat().filter((path) => typeof path === 'string'));
  const configSchema =
    declared.configSchema === undefined
      ? undefined
      : schemas.fromValue(declared.configSchema, ['configSchema'], document, file).schema;
  const [main] =
    worker === undefined
      ? existing(declared.main === undefined ? MAIN_FILES : [declared.main])
      : [find(worker, ['worker'])];
  const hasOnlyWorkflows = workflowsFile !== undefined && activities.length + triggers.length === 0;
  if (main === undefined && (declared.main !== undefined || !hasOnlyWorkflows)) {
    throw missingMain(folder, declared.main, document);
  }

  return {
    file,
    name: declared.name ?? basename(folder),
    version: declared.version,
    description: declared.description,
    uses: declared.uses,
    contracts: contractsOf(declared, document),
    temporal,
    relearnMs: declared.relearn,
    prefix,
    config: declared.config,
    configSchema,
    bounds: { isolation, threads, concurrency, queue, memoryBytes: memory, startTimeoutMs: startTimeout, resident },
    limits: limits && { ...limits, declaredAt: document.locate(Object.keys(limits).slice(0, 1)) },
    ...sections,
    workflowsFile,
    main,
  };
}

/**
 * Reads the JSON of what a plugin's `describe` returned. Its schemas come from elsewhere, so they are imported, and an activity
 * that cannot be read is skipped.
 */
export function readDescribed(
  text: string,
  {
    file,
    main = file,
    prefix,
    isOnPlatform = false,
  }: Pick<Descriptor, 'file' | 'main' | 'prefix'> & { isOnPlatform?: boolean },
): Described {
  const files: Record<string, string> = {};
  const onRead = (read: string): void => void (files[read] ??= fingerprintOf(read));
  const exact = mayLoseDigits(text) ? parseWithDigits(text) : undefined;
  const document: Document = { value: JSON.parse(text), exact, locate: () => ({ file }) };
  const described = outlineOf(document, main);
  // The checked copy lacks an activity that is named `__proto__`.
  const listed = (document.value as typeof described).activities;
  const declaration = { file, document, schemas: new SchemaReader('imported', onRead), prefix };
  const activities: Activity[] = [];
  for (const [operation, activity] of Object.entries(listed)) {
    try {
      const checked = checkFormat(describedActivitiesFormat, { activities: { [operation]: activity } }, document);
      const resolved = resolveSection('activities', checked.activities, declaration);
      const misnamed = resolved.flatMap((each) => nameProblems(each, isOnPlatform));
      if (misnamed.length > 0) throw new Refusal(misnamed);
      activities.push(...resolved);
    } catch (error) {
      const messages = problemsOf(error, main).map(({ message }) => message);
      described.skipped.push({ operation, reason: messages.join('; ') });
    }
  }
  return { ...described, files, activities: activities.map((activity) => JSON.stringify(activity)) };
}

function contractsOf(
  { contracts, calling, uses }: { contracts?: 'types'; calling?: string; uses?: string },
  { value }: Document,
): Descriptor['contracts'] {
  if (contracts !== undefined || calling !== undefined) return 'types';
  const listsActivities = isObject(value) && isObject(value.activities);
  return listsActivities || uses !== undefined ? undefined : 'types-unless-described';
}

function noPlugin(folder: string): Refusal {
  const remedy =
    'Add an index.ts that exports a function, or start the folder\'s name with "_" to have it passed over.';
  return new Refusal([
    { file: folder, message: 'The folder has no index.ts, and no plugin.yaml, plugin.yml or plugin.json', remedy },
  ]);
}

function onlyDescriptor([file, second]: string[]): string | undefined {
  if (file !== undefined && second !== undefined) {
    const message = `The folder has two descriptors, ${basename(file)} and ${basename(second)}`;
    throw new Refusal([{ file: second, message, remedy: 'Remove one of them.' }]);
  }
  return file;
}

function missingMain(folder: string, main: string | undefined, document: Document): Refusal {
  const message =
    main === undefined
      ? `The folder has none of ${MAIN_FILES.join(', ')}`
      : `main names ${shortPath(resolve(folder, main))}, which does not exist`;
  const remedy = `Put the handlers in ${shortPath(join(folder, 'index.ts'))}, or name their file in "main".`;
  return new Refusal([{ ...document.locate(['main']), message, remedy }]);
}

/** Undoes two habits of YAML: it reads `version: 1.10` as a number, and a key with nothing after it as null. */
function withoutYamlQuirks(document: FileDocument): unknown {
  const value = withoutEmptyKeys(document.value);
  if (!isObject(value)) return value;
  for (const key of ['name', 'version']) {
    if (typeof value[key] === 'number') value[key] = document.typedAs([key]);
  }
  for (const section of ['activities', 'workflows', 'hooks', 'triggers']) {
    if (!isObject(value[section])) continue;
    const entries = Object.entries(value[section]).map(([name, operation]) => [name, withoutEmptyKeys(operation)]);
    value[section] = Object.fromEntries(entries);
  }
  return value;
}

/** Adds the defaults of `uses` or `calling`. */
function withBuiltIn(value: unknown, document: Document): unknown {
  if (isObject(value) && value.calling !== undefined)
    return {
      ...value,
      ...Object.fromEntries(Object.entries(ADOPTED_KEYS).filter(([key]) => value[key] === undefined)),
    };
  if (!isObject(value) || value.uses === undefined) return value;
  const written = Object.entries(value).filter(([, member]) => member !== undefined);
  const [clash] = written.find(([key]) => ['main', 'configSchema', 'activities', 'contracts'].includes(key)) ?? [];
  // An adopted worker has `enforce` at the top, so people write a gateway's there too.
  const { enforce, keepUnknown, ...rest } = Object.fromEntries(written);
  const moved = Object.entries({ enforce, keepUnknown }).filter(([, member]) => member !== undefined);
  if (moved.length > 0 && isObject(rest.config)) rest.config = { ...Object.fromEntries(moved), ...rest.config };
  if (clash === undefined) return { ...builtInKeys(value.uses), ...rest };
  const message = `"${clash}" cannot stand beside "uses", since the gateway brings its own`;
  throw new Refusal([{ ...document.locate([clash]), message, remedy: 'Remove one of the two.' }]);
}

function withoutEmptyKeys(value: unknown): unknown {
  if (!isObject(value)) return value ?? {};
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, member ?? undefined]));
}

function outlineOf(document: Document, main: string): ReturnType<typeof describedFormat.parse> {
  const result = describedFormat.safeParse(document.value);
  if (result.success) return result.data;
  const remedy = 'Return { activities }, with skipped, memo and etag beside it if you need them.';
  throw new Refusal(
    result.error.issues.map((issue) => {
      const fault = issue.code === 'unrecognized_keys' ? `has the unknown key "${issue.keys[0]}"` : issue.message;
      return { file: main, message: `In describe(): ${issue.path.join('.') || 'the result'} ${fault}`, remedy };
    }),
  );
}
