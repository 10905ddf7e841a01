import { dirname, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { writeExactly } from '../../common/exact-json.ts';
import { remember } from '../../common/memo.ts';
import { pointerKeys, valueAt } from '../../common/pointer.ts';
import { type Problem, problemsOf, Refusal, shortPath } from '../../common/problem.ts';
import type { Contract, Schema } from '../../schema/contract.ts';
import { readSchema, SchemaError } from '../../schema/read.ts';
import type { Activity, Descriptor } from '../plugin.ts';
import { type Document, MissingFile, type Path, readDocument } from './document.ts';
import type { DeclaredSections, Section } from './format.ts';

type Origin = 'authored' | 'imported';

/** The keys of an activity. The other sections have some of them. */
type Entry = Partial<DeclaredSections['activities'][string]> & { readonly relay: boolean };

/** Where a list of activities was written, and how its schemas are read. */
interface Declaration {
  readonly file: string;
  readonly document: Document;
  readonly schemas: SchemaReader;
  readonly prefix: string;
}

/** Resolves every section of a descriptor, or refuses the first that has problems. */
export function resolveSections(declared: DeclaredSections, declaration: Declaration): Pick<Descriptor, Section> {
  const activities = resolveSection('activities', declared.activities, declaration);
  const workflows = resolveSection('workflows', declared.workflows, declaration, ({ expose }) =>
    expose ? 'workflow-activity' : 'workflow',
  );
  const hooks = resolveSection('hooks', declared.hooks, declaration, () => 'hook').map((hook) => {
    const { timeout, required } = declared.hooks[hook.handler]!;
    return { ...hook, startToCloseMs: timeout, required };
  });
  const triggers = resolveSection('triggers', declared.triggers, declaration, () => 'trigger');
  refuseRepeatedNames([...activities, ...workflows, ...hooks, ...triggers]);
  return { activities, workflows, hooks, triggers };
}

/** Resolves the entries of one section, or refuses them with the problems of every schema. */
export function resolveSection<Declared extends Entry>(
  section: Section,
  entries: Record<string, Declared>,
  { file, document, schemas, prefix }: Declaration,
  kindOf?: (entry: Declared) => Contract['kind'],
): Activity[] {
  const problems: Problem[] = [];
  const activities = Object.entries(entries).map(([handler, entry]): Activity => {
    const [input, output] = (['input', 'output'] as const).map((role): Schema | undefined => {
      if (entry[role] === undefined) return undefined;
      try {
        return schemas.fromValue(entry[role], [section, handler, role], document, file);
      } catch (error) {
        problems.push(...problemsOf(error, file));
        return undefined;
      }
    });
    const { relay, raw = false, private: isPrivate = false } = entry;
    return {
      name: prefix + handler,
      handler,
      description: entry.description,
      contract: { input, output, relay: relay || raw, raw, private: isPrivate, ...(kindOf && { kind: kindOf(entry) }) },
      startToCloseMs: entry.startToClose ?? 0,
      heartbeatMs: entry.heartbeat,
      attempts: entry.retry?.attempts ?? 1,
      declaredAt: document.locate([section, handler]),
    };
  });

  // A faulty file that several activities share is reported once.
  const distinct = new Map(problems.map((problem) => [JSON.stringify(problem), problem]));
  if (distinct.size > 0) throw new Refusal([...distinct.values()]);
  return activities;
}

/** Activities, workflows, hooks and triggers share one name space. */
function refuseRepeatedNames(operations: readonly Activity[]): void {
  const seen = new Set<string>();
  const problems: Problem[] = [];
  for (const { name, declaredAt } of operations) {
    const remedy = 'Rename one of them: activities, workflows and hooks share their names.';
    if (seen.has(name)) problems.push({ ...declaredAt, message: `The plugin uses the name ${name} twice`, remedy });
    seen.add(name);
  }
  if (problems.length > 0) throw new Refusal(problems);
}

/** Reads schemas, and the files that they refer to, each file once. A problem is reported at its file and line. */
export class SchemaReader {
  readonly #documents = new Map<string, Document>();
  /** The operations of a large service often have the very same schema. */
  readonly #inlineByText = new Map<string, Schema>();
  readonly #origin: Origin;
  readonly #onRead: (file: string) => void;

  constructor(origin: Origin, onRead: (file: string) => void = () => {}) {
    this.#origin = origin;
    this.#onRead = onRead;
  }

  fromFile(file: string): Schema {
    const uri = pathToFileURL(file).href;
    return this.#read(this.#open(uri), uri, []);
  }

  /** The schema that a document gives at a path: inline, or as the path of a file that is relative to `file`. */
  fromValue(value: unknown, path: Path, document: Document, file: string): Schema {
    if (typeof value !== 'string') {
      const read = (): Schema => this.#read(document, pathToFileURL(file).href, path);
      if (this.#origin === 'authored') return read();
      return remember(this.#inlineByText, writeExactly(valueAt(contentOf(document), pointerOf(path))), read);
    }
    const target = resolve(dirname(file), value);
    try {
      return this.fromFile(target);
    } catch (error) {
      if (!(error instanceof MissingFile)) throw error;
      const message = `${path.join('.')} names the schema file ${shortPath(target)}, which does not exist`;
      const remedy = 'Correct the path, or write the schema in place, such as { type: string }.';
      throw new Refusal([{ ...document.locate(path), message, remedy }]);
    }
  }

  #read(document: Document, uri: string, path: Path): Schema {
    let unreadable: unknown;
    const load = (target: string): unknown => {
      try {
        return contentOf(target === uri ? document : this.#open(target));
      } catch (error) {
        unreadable = error;
        throw error;
      }
    };
    const pointer = path.length > 0 ? pointerOf(path) : undefined;
    try {
      return readSchema(contentOf(document), { origin: this.#origin, uri, pointer, load });
    } catch (error) {
      // A fault inside a referenced file is best shown there; a missing file, at the reference.
      if (unreadable instanceof Refusal && !(unreadable instanceof MissingFile)) throw unreadable;
      if (!(error instanceof SchemaError)) throw error;
      throw new Refusal(
        error.problems.map((problem) => ({
          ...(this.#documents.get(problem.uri ?? uri) ?? document).locate(pointerKeys(problem.pointer)),
          message: problem.message,
        })),
      );
    }
  }

  #open(uri: string): Document {
    return remember(this.#documents, uri, () => {
      if (!uri.startsWith('file:')) throw new Error('a reference may reach files, never the network');
      const file = fileURLToPath(uri);
      this.#onRead(file);
      return readDocument(file);
    });
  }
}

function contentOf({ exact, value }: Document): unknown {
  return exact ?? value;
}

function pointerOf(path: Path): string {
  return `/${path.join('/')}`;
}
