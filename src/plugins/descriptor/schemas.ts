import { dirname, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { writeExactly } from '../../common/exact-json.ts';
import { remember } from '../../common/memo.ts';
import { valueAt } from '../../common/pointer.ts';
import { Refusal, shortPath } from '../../common/problem.ts';
import type { Schema } from '../../schema/contract.ts';
import { readSchema } from '../../schema/read.ts';
import { SchemaError } from '../../schema/reading/problems.ts';
import { type Document, MissingFile, type Path, pathOf, readDocument } from './document.ts';

type Origin = 'authored' | 'imported';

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
          ...(this.#documents.get(problem.uri ?? uri) ?? document).locate(pathOf(problem.pointer)),
          message: problem.message,
        })),
      );
    }
  }

  #open(uri: string): Document {
    let document = this.#documents.get(uri);
    if (!document) {
      if (!uri.startsWith('file:')) throw new Error('a reference may reach files, never the network');
      const file = fileURLToPath(uri);
      this.#onRead(file);
      document = readDocument(file);
      this.#documents.set(uri, document);
    }
    return document;
  }
}

function contentOf({ exact, value }: Document): unknown {
  return exact ?? value;
}

function pointerOf(path: Path): string {
  return `/${path.join('/')}`;
}
