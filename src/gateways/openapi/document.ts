// Parses an OpenAPI document with the files that it refers to, and follows its references.
import { posix } from 'node:path';
import { parseDocument } from 'yaml';
import { isObject, type JsonObject } from '../../common/json.ts';
import { lazy, remember } from '../../common/memo.ts';
import { valueAt } from '../../common/pointer.ts';
import { isNonRetryable } from '../../plugins/author/index.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import { parseWithDigits, writeWithDigits } from '../../schema/digits.ts';
import { type Dialect, readSchema, SchemaError } from '../../schema/read.ts';
import type { Rewrite } from '../../schema/reading/converter.ts';
import { ignoresRefSiblings } from '../../schema/reading/vocabulary.ts';
import { restoreDigits } from '../../schema/reading/yaml-digits.ts';
import { FOREIGN } from '../relay/foreign-schemas.ts';
import { Inheritance } from './inheritance.ts';
import type { Requirement } from './plan.ts';
import type { Source } from './source.ts';

const MAX_FILES = 5000;
const MAX_REFERENCE_HOPS = 32;

/** Each contract has its own copy of its subtypes. Their subschemas are limited for all paths, with a least share for one. */
const SUBTYPES_IN_ALL = 100_000;
const SUBTYPES_IN_ONE = 250;

const YAML_OPTIONS = { merge: true, uniqueKeys: false, maxAliasCount: 10_000, logLevel: 'error' } as const;

/** The key under which `read` puts its schema into the document, so that the schema's references resolve. */
const ASSEMBLED = 'x-riser-schema';

/** The same for the schemas that `Inheritance` makes. */
const MADE = 'x-riser-subtypes';

// The parts of OpenAPI 3 that the gateway reads. A document may be wrong anywhere: an error skips one operation.

export interface Styled {
  readonly style?: string;
  readonly explode?: boolean;
  readonly allowReserved?: boolean;
  readonly 'x-ms-skip-url-encoding'?: boolean;
}

export interface MediaObject {
  readonly schema?: unknown;
  readonly itemSchema?: unknown;
  readonly prefixEncoding?: unknown;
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
  readonly 'x-multi-segment'?: boolean;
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
  /** Its bytes are files in the store. */
  readonly hasUploads?: boolean;
  readonly method: string;
  readonly path: string;
  readonly parameters: readonly ParameterObject[];
  readonly requestBody: BodyObject | undefined;
  /** Those of a 2xx or a 304. */
  readonly responses: Readonly<Record<string, ResponseObject>>;
  readonly servers: readonly ServerObject[];
  readonly security: readonly Requirement[];
}

/** An OpenAPI document with every file that it refers to. A part of any of them can be used as if it were in the first. */
export class Document {
  readonly root: JsonObject;
  /** That of its schemas, which 3.2 has left as they were in 3.1. */
  readonly dialect: Dialect;
  readonly isAtLeast32: boolean;
  readonly #source: Source;
  /** A file that cannot be read stays here as its error, so only the operations that need it are skipped. */
  readonly contents: ReadonlyMap<string, unknown>;
  readonly #adapted = new Map<string, Schema>();
  readonly #targets = new Map<string, JsonObject | undefined>();
  readonly #parts = new Map<JsonObject, readonly JsonObject[]>();
  readonly #inheritance: Inheritance;
  readonly #hasVerbs = lazy(() => Object.keys(this.follow(this.root.paths)).some((path) => /\}:\w+$/.test(path)));

  private constructor(source: Source, files: ReadonlyMap<string, unknown>, version: string) {
    this.#source = source;
    this.contents = files;
    this.root = files.get(source.uri) as JsonObject;
    this.isAtLeast32 = version === '3.2';
    this.dialect = `openapi-${this.isAtLeast32 ? '3.1' : version}` as Dialect;
    this.#inheritance = new Inheritance(this, `${source.uri}#/${MADE}`);
  }

  static async load(source: Source): Promise<Document> {
    const root = await source.overlaid(source.uri, await parse(source, source.uri));
    const version = versionOf(root, source);
    const files = new Map([[source.uri, root]]);
    const selves = new Map<string, string>();
    for (const [uri, value] of files) {
      const self =
        version === '3.2' && isObject(value) && typeof value.$self === 'string' && URL.parse(value.$self, uri);
      if (self) selves.set(self.href, uri);
      const locate = (reference: string): URL | null => {
        if (!reference.startsWith('#')) return locationOf(reference, self ? self.href : uri, selves);
        return uri === source.uri ? null : URL.parse(reference, uri);
      };
      for (const target of makeReferencesAbsolute(value, locate)) {
        if (files.has(target)) continue;
        if (files.size >= MAX_FILES) throw source.fault(source.uri, `refers to more than ${MAX_FILES} files`);
        files.set(target, await source.overlaid(target, await parse(source, target).catch(rethrowIfRetryable)));
      }
    }
    return new Document(source, files, version);
  }

  /** The other files, relative to the document. */
  get files(): string[] {
    const others = [...this.contents.keys()].slice(1).filter((uri) => this.#source.reaches(uri));
    return others.map((uri) => this.#source.relative(uri));
  }

  /** Whether some paths end in a custom method, as `/v1/{name}:cancel` does. */
  get hasVerbs(): boolean {
    return this.#hasVerbs();
  }

  /** The object that a value is, or refers to. */
  follow<Shape = JsonObject>(value: unknown): Shape {
    let target = value;
    for (let hops = 0; isObject(target) && typeof target.$ref === 'string'; hops++) {
      const { $ref } = target;
      target = this.#valueAt($ref);
      if (target === undefined || hops > MAX_REFERENCE_HOPS)
        throw new Error(`its reference to #${$ref.split('#')[1] ?? ''} leads nowhere`);
    }
    return (isObject(target) ? target : {}) as Shape;
  }

  /** Undefined if it leads nowhere, which is for the reading of a schema to report. */
  targetOf(reference: string): JsonObject | undefined {
    return remember(this.#targets, reference, () => {
      try {
        const target = this.#valueAt(reference);
        return isObject(target) ? target : undefined;
      } catch {
        return undefined;
      }
    });
  }

  /** A schema as it is written, and all that always apply with it through `$ref` and `allOf`, nearest first. */
  partsOf(schema: unknown): readonly JsonObject[] {
    if (!isObject(schema)) return [];
    if (schema.$ref === undefined && schema.allOf === undefined) return [schema];
    return remember(this.#parts, schema, () => {
      const counts = ({ $ref }: JsonObject): boolean => $ref === undefined || !ignoresRefSiblings(this.dialect);
      const parts = new Set([schema]);
      for (const part of parts) {
        const target = typeof part.$ref === 'string' && this.targetOf(part.$ref);
        for (const next of [target, counts(part) && part.allOf].flat()) if (isObject(next)) parts.add(next);
      }
      return [...parts].filter(counts);
    });
  }

  /** Since 3.2, a media type may be a reference. */
  mediaIn(content: Content | undefined): [string, MediaObject][] {
    return Object.entries(content ?? {}).map(([type, media]) => [
      type,
      this.isAtLeast32 ? this.follow(media) : (media ?? {}),
    ]);
  }

  /** Reads a schema that is put together from the document's own, and adapts it. Equal ones are read once. */
  read(schema: JsonObject, role: Role, adapt: (read: Schema) => Schema): Schema {
    return remember(this.#adapted, role + writeWithDigits(schema), () => adapt(this.#withSubtypes(schema, role)));
  }

  /** Subtypes that cannot be read, or would make the contracts too large, must not cost the operation. */
  #withSubtypes(schema: JsonObject, role: Role): Schema {
    let [size, hasBases] = [0, false];
    const open = this.#read(schema, (place, around) => {
      const value = this.#inheritance.rewrite(place, around, 'open');
      size += 1;
      hasBases ||= value !== place.value;
      return value;
    });
    if (!hasBases) return open;
    let room = size + Math.max(SUBTYPES_IN_ONE, SUBTYPES_IN_ALL / Object.keys(this.follow(this.root.paths)).length);
    try {
      return this.#read(schema, (place, around) => {
        if (--room < 0) throw new RangeError('its subtypes are too large');
        return this.#inheritance.rewrite(place, around, role === 'output' ? 'tagged' : 'pooled');
      });
    } catch {
      return open;
    }
  }

  #read(schema: JsonObject, inherit: Rewrite): Schema {
    const load = (uri: string): unknown => this.#open(uri);
    const rewrite: Rewrite = (place, around) => {
      const value = inherit(place, around);
      return FOREIGN.rewrite(value === place.value ? place : { ...place, value });
    };
    const options = { uri: this.#source.uri, pointer: `/${ASSEMBLED}`, dialect: this.dialect, load, rewrite };
    try {
      return readSchema(
        { ...this.root, [ASSEMBLED]: schema, [MADE]: this.#inheritance.made },
        { ...FOREIGN, ...options },
      );
    } catch (error) {
      if (!(error instanceof SchemaError)) throw error;
      const problems = error.problems.map(
        ({ pointer, message }) => `${pointer.replace(`/${ASSEMBLED}`, '')}: ${message}`,
      );
      throw new Error(`its schema cannot be read at ${problems.slice(0, 3).join('; at ')}`, { cause: error });
    }
  }

  #valueAt(reference: string): unknown {
    const [uri, fragment = ''] = reference.split('#');
    return valueAt(this.#open(uri || this.#source.uri), decodeURIComponent(fragment));
  }

  #open(uri: string): unknown {
    const file = this.contents.get(uri) ?? new Error('it is not part of the document');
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
  const yaml = parseDocument(text.replace(/\r\n?/g, '\n'), YAML_OPTIONS);
  if (yaml.errors[0]) throw yaml.errors[0];
  restoreDigits(yaml);
  return yaml.toJS(YAML_OPTIONS);
}

function versionOf(root: unknown, source: Source): string {
  const version = isObject(root) ? (root.openapi ?? root.swagger) : undefined;
  // YAML reads an unquoted 2.0 or 3.0 as a number.
  const [number] =
    /^(?:2\.0|3\.[012])(?!\d)/.exec(typeof version === 'number' ? version.toFixed(1) : String(version)) ?? [];
  if (number !== undefined) return number;
  const found = version === undefined ? 'it has no "openapi" or "swagger" key' : `it says ${writeWithDigits(version)}`;
  throw source.fault(source.uri, `is not OpenAPI 2.0, 3.0, 3.1 or 3.2: ${found}`);
}

/**
 * Where to read what a reference names. `selves` has the place of each file by its `$self`, the document's first. What is
 * named beside such a name is looked for beside that file.
 */
function locationOf(reference: string, base: string, selves: ReadonlyMap<string, string>): URL | null {
  const url = URL.parse(reference, base);
  if (!url || selves.size === 0) return url;
  const known = selves.get(url.href.split('#', 1)[0] as string);
  if (known !== undefined) return new URL(known + url.hash);
  const sharesHost = (other: URL): boolean => other.protocol === url.protocol && other.host === url.host;
  const [self, place] = [...selves].find(([name]) => name === base) ?? ([...selves][0] as [string, string]);
  const isRead = sharesHost(new URL(place)) && (url.protocol !== 'file:' || base !== self);
  if (isRead || !sharesHost(new URL(self))) return url;
  const path = posix.relative(posix.dirname(`${new URL(self).pathname}_`), url.pathname);
  return URL.parse(`./${path}${url.search}${url.hash}`, place);
}

/** Makes absolute those of a file's references that `locate` finds, and gives the files that they name. */
function makeReferencesAbsolute(file: unknown, locate: (reference: string) => URL | null): Set<string> {
  const targets = new Set<string>();
  const absolute = (reference: string): string => {
    const url = locate(reference);
    if (url) targets.add(url.href.split('#', 1)[0] as string);
    return url?.href ?? reference;
  };
  const containers = new Set([file instanceof Error ? undefined : file]);
  for (const container of containers) {
    if (typeof container !== 'object' || container === null) continue;
    for (const member of Object.values(container)) if (typeof member === 'object') containers.add(member);
    if (!isObject(container)) continue;
    if (typeof container.$ref === 'string') container.$ref = absolute(container.$ref);
    if (!('propertyName' in container)) continue;
    const mapping = isObject(container.mapping) ? container.mapping : {};
    for (const [holder, key] of [
      ...Object.keys(mapping).map((tag) => [mapping, tag] as const),
      [container, 'defaultMapping'] as const,
    ]) {
      // Any other text is the name of a schema.
      if (/[#/]|\.(?:json|ya?ml)$/.test(String(holder[key]))) holder[key] = absolute(String(holder[key]));
    }
  }
  return targets;
}
