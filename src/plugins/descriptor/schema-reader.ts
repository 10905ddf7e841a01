import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { writeExactly } from '../../common/exact-json.ts';
import { isObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { childPointer, pointerKeys, valueAt } from '../../common/pointer.ts';
import { type Location, Refusal, shortPath } from '../../common/problem.ts';
import type { Schema } from '../../schema/contract.ts';
import { markUnions } from '../../schema/decoding/fitting.ts';
import { type Exported, exportSignsOf } from '../../schema/exported.ts';
import { type Origin, readSchema, SchemaError } from '../../schema/read.ts';
import { UPLOAD_URI } from '../../schema/upload.ts';
import type { SchemaExport, SchemaSources } from '../plugin.ts';
import { moduleFinder } from './adopted.ts';
import { type Document, MissingFile, type Path, readDocument } from './document.ts';

export interface SourcedSchema {
  readonly schema: Schema;
  /** Absent when no file holds it. */
  readonly sources?: SchemaSources;
  /** Whether it is JSON that a library has exported. */
  readonly exported?: Exported;
}

/** Where a subschema stands in the code that it was made from. */
export interface Source extends Location {
  /** For a field that only names its type: where that is written. */
  readonly definition?: Location;
}

export const SOURCE = 'x-source';
const ROOT_OR_DEFINITION = /^(?:\/\$defs\/[^/]+)?$/;

/** Reads schemas, and the files that they refer to, each file once. A problem is reported at its file and line. */
export class SchemaReader {
  readonly #documents = new Map<string, Document>();
  /** The operations of a large service often have the very same schema. */
  readonly #inlineByText = new Map<string, SourcedSchema>();
  readonly #origin: Origin;
  readonly #onRead: (file: string) => void;

  constructor(origin: Origin, onRead: (file: string) => void = () => {}) {
    this.#origin = origin;
    this.#onRead = onRead;
  }

  fromFile(file: string): SourcedSchema {
    const uri = pathToFileURL(file).href;
    return this.#read(this.#open(uri), uri, []);
  }

  /** The schema that a document gives at a path: inline, or as the path of a file that is relative to `file`. */
  fromValue(value: unknown, path: Path, document: Document, file: string): SourcedSchema {
    if (typeof value !== 'string') {
      const read = (): SourcedSchema => this.#read(document, pathToFileURL(file).href, path);
      if (this.#origin === 'authored') return read();
      const text = writeExactly(valueAt(contentOf(document), pointerOf(path)));
      return remember(this.#inlineByText, text, () => ({ ...read(), sources: undefined }));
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

  /** Undefined unless the value is the path of a module, which must then name one of its exports. */
  exportNamedBy(value: unknown, path: Path, document: Document, file: string): SchemaExport | undefined {
    const [module = '', name] = typeof value === 'string' ? value.trim().split(/#(?=[^#/]*$)/) : [];
    const isModule = /\.[cm]?[jt]sx?$/.test(module) || (name !== undefined && !/^$|\.(?:jsonc?|ya?ml)$/i.test(module));
    if (this.#origin === 'imported' || !isModule) return undefined;
    if (!name) {
      const message = `${path.join('.')} names a module, and none of its exports`;
      throw new Refusal([{ ...document.locate(path), message, remedy: `Add one, as in ${module}#Order.` }]);
    }
    const find = moduleFinder(dirname(file), document, this.#onRead);
    // As in an import, `.js` may stand for `.ts`.
    return {
      file: find(existsSync(resolve(dirname(file), module)) ? module : module.replace(/\.[cm]?js$/, ''), path),
      name,
    };
  }

  /**
   * A schema that was made from code. Any subschema may have an `x-source`, which is left out of the result. One without
   * it stands where the nearest around it does, or else at `declaredAt`.
   */
  fromCode(value: unknown, declaredAt: Location): SourcedSchema {
    const sources: SchemaSources = {};
    const note = (pointer: string, { file, line, column = 1 }: Location): void => {
      if (file !== undefined) (sources[file] ??= {})[pointer] = line === undefined ? [] : [line, column];
    };
    const onPlace = (pointer: string, written: { value: unknown }): void => {
      const source = sourceOf(written.value);
      note(pointer, source ?? (pointer === '' ? declaredAt : {}));
      note(`${pointer}/`, source?.definition ?? {});
    };
    try {
      const schema = readSchema(value, { origin: this.#origin, ignored: SOURCE, onPlace });
      markUnions(schema, 'fitting');
      return { schema, sources };
    } catch (error) {
      if (!(error instanceof SchemaError)) throw error;
      throw new Refusal(
        error.problems.map(({ pointer, message }) => ({ ...(nearestSource(value, pointer) ?? declaredAt), message })),
      );
    }
  }

  #read(document: Document, uri: string, path: Path): SourcedSchema {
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
    const sources: SchemaSources = {};
    const onPlace = (at: string, written: { uri: string | undefined; pointer: string }): void => {
      if (written.uri !== UPLOAD_URI && ROOT_OR_DEFINITION.test(at))
        (sources[fileURLToPath(written.uri ?? uri)] ??= {})[at] = written.pointer;
    };
    try {
      const content = contentOf(document);
      const schema = readSchema(content, { origin: this.#origin, uri, pointer, load, onPlace });
      const isJsonFile = path.length === 0 && /\.jsonc?$/i.test(uri);
      const notation = isJsonFile ? 'json-file' : document.isPastedJson?.(path) ? 'pasted-json' : 'other';
      return { schema, sources, exported: exportSignsOf(valueAt(content, pointer ?? ''), schema, notation) };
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
  return path.reduce<string>((pointer, key) => childPointer(pointer, String(key)), '');
}

function sourceOf(schema: unknown): Source | undefined {
  const source = isObject(schema) ? schema[SOURCE] : undefined;
  return isObject(source) && typeof source.file === 'string' ? source : undefined;
}

function nearestSource(root: unknown, pointer: string): Location | undefined {
  const source = sourceOf(valueAt(root, pointer));
  if (source) return { file: source.file, line: source.line, column: source.column };
  return pointer === '' ? undefined : nearestSource(root, pointer.slice(0, pointer.lastIndexOf('/')));
}
