// Parses an OpenAPI document with the files that it refers to, and follows its references.
import { parseDocument } from 'yaml';
import { isObject, type JsonObject } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import { valueAt } from '../../common/pointer.ts';
import { isNonRetryable } from '../../plugins/author/index.ts';
import type { Schema } from '../../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../../schema/digits.ts';
import { type Dialect, readSchema, SchemaError } from '../../schema/read.ts';
import { restoreDigits } from '../../schema/reading/yaml-digits.ts';
import { FOREIGN } from '../relay/foreign-schemas.ts';
import type { Requirement } from './plan.ts';
import type { Source } from './source.ts';

const MAX_FILES = 5000;
const MAX_REFERENCE_HOPS = 32;
const YAML_OPTIONS = { merge: true, uniqueKeys: false, maxAliasCount: 10_000, logLevel: 'error' } as const;

/** The key under which `read` puts its schema into the document, so that the schema's references resolve. */
const ASSEMBLED = 'x-riser-schema';

// The parts of OpenAPI 3 that the gateway reads. A document may be wrong anywhere: an error skips one operation.

export interface Styled {
  readonly style?: string;
  readonly explode?: boolean;
  readonly allowReserved?: boolean;
}

export interface MediaObject {
  readonly schema?: unknown;
  readonly encoding?: Readonly<Record<string, Styled & { readonly contentType?: string }>>;
}

export type Content = Readonly<Record<string, MediaObject | null>>;

export interface ParameterObject extends Styled {
  readonly name: string;
  readonly in: string;
  readonly description?: string;
  readonly required?: boolean;
  readonly schema?: unknown;
  readonly content?: Content;
}

export interface BodyObject {
  readonly description?: string;
  readonly required?: boolean;
  readonly content?: Content;
}

interface ResponseObject {
  readonly content?: Content;
  readonly headers?: JsonObject;
}

export interface ServerObject {
  readonly url: string;
  readonly variables?: Readonly<Record<string, { readonly default?: string }>>;
}

export interface SchemeObject {
  readonly type?: string;
  readonly scheme?: string;
  readonly in?: string;
  readonly name?: string;
  readonly flows?: Readonly<Record<string, { readonly tokenUrl?: string; readonly refreshUrl?: string } | undefined>>;
  readonly openIdConnectUrl?: string;
  readonly oauth2MetadataUrl?: string;
}

/** An operation with its references followed, and with what it inherits from its path and the document. */
export interface Operation {
  readonly method: string;
  readonly path: string;
  readonly parameters: readonly ParameterObject[];
  readonly requestBody: BodyObject | undefined;
  readonly responses: Readonly<Record<string, ResponseObject>>;
  readonly servers: readonly ServerObject[];
  readonly security: readonly Requirement[];
}

/** An OpenAPI document with every file that it refers to. A part of any of them can be used as if it were in the first. */
export class Document {
  readonly root: JsonObject;
  readonly dialect: Dialect;
  readonly #source: Source;
  /** A file that cannot be read stays here as its error, so only the operations that need it are skipped. */
  readonly #files: ReadonlyMap<string, unknown>;
  readonly #adapted = new Map<string, Schema>();

  private constructor(source: Source, files: ReadonlyMap<string, unknown>, dialect: Dialect) {
    this.#source = source;
    this.#files = files;
    this.root = files.get(source.uri) as JsonObject;
    this.dialect = dialect;
  }

  static async load(source: Source): Promise<Document> {
    const root = await source.overlaid(source.uri, await parse(source, source.uri));
    const dialect = dialectOf(root, source);
    const files = new Map([[source.uri, root]]);
    for (const [uri, value] of files) {
      for (const target of makeReferencesAbsolute(value, uri, uri === source.uri)) {
        if (files.has(target)) continue;
        if (files.size >= MAX_FILES) throw source.fault(source.uri, `refers to more than ${MAX_FILES} files`);
        files.set(target, await source.overlaid(target, await parse(source, target).catch(rethrowIfRetryable)));
      }
    }
    return new Document(source, files, dialect);
  }

  /** The other files, relative to the document. */
  get files(): string[] {
    const others = [...this.#files.keys()].slice(1).filter((uri) => this.#source.reaches(uri));
    return others.map((uri) => this.#source.relative(uri));
  }

  /** The object that a value is, or refers to. */
  follow<Shape = JsonObject>(value: unknown): Shape {
    let target = value;
    for (let hops = 0; isObject(target) && typeof target.$ref === 'string'; hops++) {
      const { $ref } = target;
      const [uri, fragment = ''] = $ref.split('#');
      target = valueAt(this.#open(uri || this.#source.uri), decodeURIComponent(fragment));
      if (target === undefined || hops > MAX_REFERENCE_HOPS)
        throw new Error(`its reference to #${fragment} leads nowhere`);
    }
    return (isObject(target) ? target : {}) as Shape;
  }

  /** Reads a schema that is put together from the document's own, and adapts it. Equal ones are read once. */
  read(schema: JsonObject, adapt: (read: Schema) => Schema): Schema {
    return remember(this.#adapted, adapt.name + writeWithDigits(schema), () => adapt(this.#read(schema)));
  }

  #read(schema: JsonObject): Schema {
    const load = (uri: string): unknown => this.#open(uri);
    const options = { uri: this.#source.uri, pointer: `/${ASSEMBLED}`, dialect: this.dialect, load };
    try {
      return readSchema({ ...this.root, [ASSEMBLED]: schema }, { ...FOREIGN, ...options });
    } catch (error) {
      if (!(error instanceof SchemaError)) throw error;
      const problems = error.problems.map(
        ({ pointer, message }) => `${pointer.replace(`/${ASSEMBLED}`, '')}: ${message}`,
      );
      throw new Error(`its schema cannot be read at ${problems.slice(0, 3).join('; at ')}`, { cause: error });
    }
  }

  #open(uri: string): unknown {
    const file = this.#files.get(uri) ?? new Error('it is not part of the document');
    if (file instanceof Error) throw file;
    return file;
  }
}

/** Going on without a file that is only unreachable for now would look like the removal of its operations. */
function rethrowIfRetryable(error: unknown): unknown {
  if (isNonRetryable(error)) return error;
  throw error;
}

async function parse(source: Source, uri: string): Promise<unknown> {
  const bytes = await source.read(uri);
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    return /^\s*\{\s*"/.test(text) ? parseWithDigits(text) : parseYaml(text);
  } catch (error) {
    throw source.fault(uri, `is not JSON or YAML in UTF-8: ${(error as Error).message.split('\n', 1)[0]}`);
  }
}

function parseYaml(text: string): unknown {
  const yaml = parseDocument(text, YAML_OPTIONS);
  if (yaml.errors[0]) throw yaml.errors[0];
  restoreDigits(yaml);
  return yaml.toJS(YAML_OPTIONS);
}

function dialectOf(root: unknown, source: Source): Dialect {
  const version = isObject(root) ? (root.openapi ?? root.swagger) : undefined;
  // YAML reads an unquoted 2.0 or 3.0 as a number.
  const [number] =
    /^(?:2\.0|3\.[01])(?!\d)/.exec(typeof version === 'number' ? version.toFixed(1) : String(version)) ?? [];
  if (number !== undefined) return `openapi-${number}` as Dialect;
  const found = version === undefined ? 'it has no "openapi" or "swagger" key' : `it says ${writeWithDigits(version)}`;
  throw source.fault(source.uri, `is not OpenAPI 2.0, 3.0 or 3.1: ${found}`);
}

/** Makes a file's references absolute, except those of the first file to itself, and gives the files that they name. */
function makeReferencesAbsolute(file: unknown, uri: string, isRoot: boolean): Set<string> {
  const targets = new Set<string>();
  const absolute = (reference: string): string => {
    const url = isRoot && reference.startsWith('#') ? null : URL.parse(reference, uri);
    if (url) targets.add(url.href.split('#', 1)[0] as string);
    return url?.href ?? reference;
  };
  const containers = new Set([file instanceof Error ? undefined : file]);
  for (const container of containers) {
    if (typeof container !== 'object' || container === null) continue;
    for (const member of Object.values(container)) if (typeof member === 'object') containers.add(member);
    if (!isObject(container)) continue;
    if (typeof container.$ref === 'string') container.$ref = absolute(container.$ref);
    const mapping = 'propertyName' in container && isObject(container.mapping) ? container.mapping : {};
    for (const [tag, target] of Object.entries(mapping))
      if (/[#/]/.test(String(target))) mapping[tag] = absolute(String(target));
  }
  return targets;
}
