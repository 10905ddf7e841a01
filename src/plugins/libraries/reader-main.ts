// The program of a process that imports a plugin once, to read the schemas that its code builds. It is a process, since
// the plugin may load a native addon, never finish, or leave something running. reader.ts ends it.
import type { AnyNode } from 'acorn';
import { isObject, type JsonObject } from '../../common/json.ts';
import { type Location, type Problem, Refusal } from '../../common/problem.ts';
import type { Role } from '../../schema/contract.ts';
import { markUnions } from '../../schema/decoding/fitting.ts';
import { allSchemasIn, subschemasOf } from '../../schema/keywords.ts';
import { SchemaReader, SOURCE, type SourcedSchema } from '../descriptor/schema-reader.ts';
import type { Modules } from '../modules.ts';
import type { Bundle, Reads, SchemaExport } from '../plugin.ts';
import { exportOf, type ImportedPlugin, importPlugin } from '../threads/inside/import-plugin.ts';
import { faultOf, messageOf } from '../threads/inside/thrown.ts';
import type { Fault } from '../threads/protocol.ts';
import { jsonSchemaOf, UNCARRIED, Unconvertible } from './json-schema.ts';
import { BundleLines } from './lines.ts';
import { watchReads } from './reads.ts';
import { definitionOf, standardOf } from './validators.ts';

export interface Question {
  readonly modules: Modules;
  /** The same code in one piece, with each entry's namespace in `__riser_files`. */
  readonly outline: Bundle | undefined;
  /** Each is among the modules under the name of its file. */
  readonly wanted: readonly WantedExport[];
  readonly secrets: readonly string[];
}

export interface WantedExport extends SchemaExport {
  readonly side: Role;
}

export interface Defined extends Partial<Record<Role, SourcedSchema>> {
  readonly handler: string;
  readonly declaredAt: Location;
  /** All but the schemas, as they were given, and where each stands. */
  readonly options: JsonObject;
  readonly places: Readonly<Record<string, Location | undefined>>;
}

export interface Reading {
  readonly defined: Defined[];
  /** In the order of `wanted`. Null if there is no such export. */
  readonly schemas: (SourcedSchema | null)[];
  readonly problems: Problem[];
  readonly reads: Reads;
}

export type Answer = Reading | { readonly fault: Fault };

interface Subject {
  readonly label: string;
  readonly side: Role;
  readonly expression: AnyNode | undefined;
  readonly place: Location & { readonly file: string };
}

/** A value that would hardly stand in a schema by chance, as a short one or a plain word might. */
const DISTINCT = /^(?![a-z]{1,15}$).{8,}$/is;

const watched = watchReads();

class Reader {
  readonly problems: Problem[] = [];
  readonly #plugin: ImportedPlugin;
  readonly #lines: BundleLines;

  constructor(plugin: ImportedPlugin, outline: Bundle | undefined) {
    this.#plugin = plugin;
    this.#lines = new BundleLines(outline);
  }

  async definitions(main: string): Promise<Defined[]> {
    const defined: Defined[] = [];
    for (const [handler, exported] of this.#plugin.functions) {
      const definition = definitionOf(exported);
      if (!definition) continue;
      const path = handler in this.#plugin.namespace ? [handler] : ['default', handler];
      const find = (key: string): AnyNode | undefined => this.#lines.find('__riser_files', main, ...path, key);
      const declaredAt = { file: main, ...definition.place() };
      const { input, output, ...options } = { ...definition.options };
      const schemas: Partial<Record<Role, SourcedSchema>> = {};
      for (const side of ['input', 'output'] as const) {
        const subject = {
          label: `The ${side} of ${handler}`,
          side,
          expression: this.#lines.schemaIn(this.#lines.find('__riser_files', main, ...path), find(side)),
          place: declaredAt,
        };
        const schema = side === 'input' ? input : output;
        if (schema !== undefined) schemas[side] = await this.#read(schema, subject);
      }
      const places = Object.fromEntries(Object.keys(options).map((key) => [key, this.#lines.locate(find(key))]));
      defined.push({
        handler,
        declaredAt,
        options: JSON.parse(JSON.stringify(options)) as JsonObject,
        places,
        ...schemas,
      });
    }
    return defined;
  }

  async exported({ file, name, side }: WantedExport): Promise<SourcedSchema | null> {
    const schema = exportOf(this.#plugin.also, { file, name });
    const expression = this.#lines.find('__riser_files', file, name);
    if (schema === undefined) return null;
    return (await this.#read(schema, { label: name, side, expression, place: { file } })) ?? null;
  }

  async #read(schema: unknown, { label, side, expression, place }: Subject): Promise<SourcedSchema | undefined> {
    const at = this.#lines.locate(expression) ?? place;
    try {
      const json = await jsonSchemaOf(schema, side, place.file);
      const expressions = this.#lines.annotate(json, expression);
      for (const [{ properties: fields, 'x-secret': isSecret, writeOnly }, node] of expressions) {
        if (!isObject(fields) || isSecret || writeOnly) continue;
        for (const name of this.#lines.secretFieldsOf(fields, node)) (fields[name] as JsonObject)['x-secret'] ??= true;
      }
      const problems = [...uncarriedIn(json, at, label), ...variablesIn(json, at, label)];
      // A contract is committed, listed and cached, so any other default would leak and go stale.
      for (const part of allSchemasIn(json).filter((each) => 'default' in each)) {
        const isConstant = this.#lines.hasConstantDefault(expressions.get(part));
        if (standardOf(schema) && !isConstant) delete part.default;
        else if (isConstant === false || (!isConstant && variableIn(part.default))) {
          const message = `${label} has a default that is no constant, and would be recorded in contracts/`;
          problems.push({ ...at, ...(part[SOURCE] as Location), message, remedy: 'Apply it in the handler.' });
        }
      }
      if (problems.length > 0) throw new Refusal(problems);
      // A library puts any key of its metadata into a schema, and need not validate its own defaults.
      const read = new SchemaReader(standardOf(schema) ? 'library' : 'authored').fromCode(json, at);
      if (side === 'input' && /^(?:zod|valibot)$/.test(standardOf(schema)?.vendor ?? ''))
        markUnions(read.schema, 'first');
      for (const { properties } of allSchemasIn(read.schema)) {
        const defaulted = Object.values(properties ?? {}).filter((field) => isObject(field) && 'default' in field);
        for (const field of defaulted as JsonObject[]) field['x-presence'] ??= 'default';
      }
      return read;
    } catch (error) {
      if (error instanceof Refusal) this.problems.push(...error.problems);
      else if (error instanceof Unconvertible)
        this.problems.push({ ...at, message: `${label} ${error.message}`, remedy: error.remedy });
      else this.problems.push({ ...at, message: `${label} gives no JSON Schema: ${messageOf(error)}` });
      return undefined;
    }
  }
}

function uncarriedIn(schema: unknown, around: Location, label: string): Problem[] {
  if (!isObject(schema)) return [];
  const { file, line, column } = { ...around, ...(schema[SOURCE] as Location | undefined) };
  const name = schema[UNCARRIED];
  if (typeof name !== 'string')
    return subschemasOf(schema).flatMap((inner) => uncarriedIn(inner, { file, line, column }, label));
  const remedy = 'Describe what is sent, such as a list, a record or a string, and transform it.';
  return [{ file, line, column, message: `${label} has a value of the type ${name}, which JSON cannot carry`, remedy }];
}

function variableIn(value: unknown): string | undefined {
  const json = JSON.stringify(value ?? '');
  const isIn = (text = ''): boolean => DISTINCT.test(text) && json.includes(JSON.stringify(text).slice(1, -1));
  return [...watched.variables].find(([, text]) => isIn(text))?.[0];
}

/** A contract is committed and listed, so it must not hold a variable's value. */
function variablesIn(schema: JsonObject, at: Location, label: string): Problem[] {
  return allSchemasIn(schema).flatMap((part) => {
    const name = variableIn([part.const, part.enum, part.pattern, part.examples, part.description]);
    const message = `${label} holds the value of the variable ${name}, which would be recorded in contracts/`;
    return name ? [{ ...at, message, remedy: 'Compare with it in a refinement, or in the handler.' }] : [];
  });
}

async function answer({ modules, outline, wanted }: Question): Promise<Reading> {
  const reader = new Reader(await importPlugin(modules), outline);
  const defined = modules.main === undefined ? [] : await reader.definitions(modules.main);
  const schemas: Reading['schemas'] = [];
  for (const each of wanted) schemas.push(await reader.exported(each));
  const reads = { ...watched, variables: [...watched.variables.keys()], files: [...watched.files] };
  return { defined, schemas, problems: reader.problems, reads };
}

// Some libraries take a process that can send for the worker of a cluster.
const send = process.send!.bind(process) as (answer: Answer | 'importing') => void;
delete process.send;

process.on('disconnect', () => process.exit());
process.once('message', (question: Question) => {
  // What fails in the background is for the plugin's threads to report.
  process.on('uncaughtException', () => {});
  send('importing');
  answer(question).then(send, (thrown: unknown) => send({ fault: faultOf(thrown, question.secrets) }));
});
