// Finds the line of each field of a schema that was built in code, how its default is written, and whether
// it comes from an object that is marked secret.
//
// A schema library keeps no positions, so they are read from a bundle of the plugin: it is plain JavaScript, has every
// import resolved to a name, and maps back to the author's files. All the libraries write an object's fields as an object
// literal, so a field is looked for among the literals that its object's expression reaches. One that is not found, such
// as a computed one, stands where its object does.
import { SourceMap, type SourceMapPayload, type SourceOrigin } from 'node:module';
import { type AnyNode, type ObjectExpression, parse, type Property } from 'acorn';
import { simple } from 'acorn-walk';
import { isObject, type JsonObject } from '../../common/json.ts';
import { valueAt } from '../../common/pointer.ts';
import type { Location } from '../../common/problem.ts';
import { subschemasOf } from '../../schema/keywords.ts';
import { SOURCE, type Source } from '../descriptor/schema-reader.ts';
import type { Bundle } from '../plugin.ts';

/** The literals that these take are options or masks, whose keys may well be the names of fields. */
const TAKES_NO_FIELDS =
  /^(?:meta|metadata|describe|configure|register|refine|superRefine|check|narrow|transform|default|prefault|catch|pick|omit|partial|required)\d*$/;
/** These leave the type that they are given as it is. */
const WRAPS = /^(?:optional|Optional|nullable|nullish|describe|meta|readonly)\d*$/;
const SECRET_MARKS = ['x-secret', 'writeOnly'];

export class BundleLines {
  readonly #code: string;
  readonly #map: SourceMap | undefined;
  /** The value of each top-level name. That of a module's namespace is an object of getters. */
  readonly #values = new Map<string, AnyNode>();

  constructor(bundle: Bundle | undefined) {
    this.#code = bundle?.code ?? '';
    this.#map = bundle && new SourceMap(JSON.parse(bundle.sourceMap) as SourceMapPayload);
    try {
      this.#index(parse(this.#code, { ecmaVersion: 'latest', sourceType: 'module', locations: true }));
    } catch {
      // Node may know syntax that the parser does not. Findings then stand at the activity.
    }
  }

  /** The expression at a path of keys from a top-level name. */
  find(name: string, ...keys: string[]): AnyNode | undefined {
    return keys.reduce<AnyNode | undefined>(
      (node, key) => node && propertyIn(this.#literalsIn(node), key)?.value,
      this.#values.get(name),
    );
  }

  /** A schema that is only a parameter, of a function that defines activities, is looked for in the call of that. */
  schemaIn(activity: AnyNode | undefined, option: AnyNode | undefined): AnyNode | undefined {
    return option?.type === 'Identifier' && !this.#values.has(option.name) ? activity : option;
  }

  locate(node: AnyNode | undefined): Location | undefined {
    const start = node && (this.#definitionOf(node) ?? node).loc?.start;
    return start ? this.#original(start) : undefined;
  }

  /** Gives `root`, and each field below it, its `x-source`. Returns the expression of each part that has one. */
  annotate(root: JsonObject, expression: AnyNode | undefined): Map<JsonObject, AnyNode> {
    if (!expression) return new Map();
    root[SOURCE] = this.locate(expression);
    const pending = new Map([[root, expression]]);
    const add = (schema: unknown, node: AnyNode): void => {
      if (isObject(schema) && !pending.has(schema)) pending.set(schema, node);
    };
    for (const [schema, node] of pending) {
      const fields = isObject(schema.properties) ? schema.properties : {};
      const literals = schema.properties ? this.#fittest(this.#literalsIn(node), fields) : [];
      for (const [name, field] of Object.entries(fields)) {
        const property = propertyIn(literals, name);
        if (!property || !isObject(field)) continue;
        const definition = this.#definitionOf(property.value);
        const source: Source = { ...this.#original(property.key.loc!.start), definition: this.locate(definition) };
        field[SOURCE] = source;
        add(field, property.value);
      }
      if (literals[0] && !schema[SOURCE]) schema[SOURCE] = this.locate(literals[0]);
      const target = typeof schema.$ref === 'string' ? valueAt(root, schema.$ref.slice(1)) : undefined;
      if (isObject(target)) target[SOURCE] ??= this.locate(node);
      add(target, node);
      for (const inner of subschemasOf({ ...schema, properties: {}, $defs: {} })) add(inner, node);
    }
    return pending;
  }

  /** Whether a field's default is a constant, which no variable, file or clock can change. Undefined if none is found. */
  hasConstantDefault(field: AnyNode | undefined): boolean | undefined {
    const reached = new Set([field]);
    for (const node of reached) {
      if (!node) continue;
      const written = defaultIn(node);
      if (written) return this.#isConstant(written, new Set());
      for (const inner of this.#partsOf(node)) reached.add(inner ?? undefined);
    }
    return undefined;
  }

  /** The fields that an object takes from a secret one. The libraries drop that mark in `partial`, `pick` and `extend`. */
  secretFieldsOf(fields: JsonObject, expression: AnyNode): string[] {
    if (!SECRET_MARKS.some((mark) => this.#code.includes(mark))) return [];
    const marksIn = (node: AnyNode): AnyNode[] => this.#reachedFrom(node).filter((each) => this.#marksSecret(each));
    const secrets = new Set(marksIn(expression).flatMap((node) => this.#literalsIn(node).flatMap(propertiesOf)));
    const literals = this.#fittest(this.#literalsIn(expression), fields);
    return Object.keys(fields).filter((name) => {
      const property = propertyIn(literals, name);
      if (!property || secrets.has(property)) return property !== undefined;
      // An object that spreads a secret one is secret only in those fields.
      const isBuilt = isObject(fields[name]) && fields[name].properties && property.value.type === 'CallExpression';
      return !isBuilt && this.#reachedFrom(property.value).some((node) => isShape(node) && marksIn(node).length > 0);
    });
  }

  /** Whether it is a call that is given the mark, or one of the author's own function that gives it. */
  #marksSecret(node: AnyNode): boolean {
    if (node.type !== 'CallExpression') return false;
    const own = node.callee.type === 'Identifier' ? this.#reachedFrom(node.callee) : [];
    return [node, ...own].some((call) => this.#isGivenMark(call));
  }

  #isGivenMark(call: AnyNode): boolean {
    if (call.type !== 'CallExpression') return false;
    return call.arguments.some((argument) => {
      const given = (argument.type === 'Identifier' && this.#values.get(argument.name)) || argument;
      if (given.type === 'CallExpression')
        return nameOf(given.callee).startsWith('metadata') && this.#isGivenMark(given);
      const marks = given.type === 'ObjectExpression' ? SECRET_MARKS.map((key) => propertyIn([given], key)?.value) : [];
      return marks.some((mark) => mark?.type === 'Literal' && mark.value === true);
    });
  }

  #isConstant(node: AnyNode | null | undefined, around: ReadonlySet<AnyNode>): boolean {
    if (!node || around.has(node)) return false;
    const all = (...nodes: (AnyNode | null | undefined)[]): boolean =>
      nodes.every((each) => this.#isConstant(each, new Set(around).add(node)));
    switch (node.type) {
      case 'Identifier':
        return all(this.#values.get(node.name));
      case 'MemberExpression':
        return !node.computed && all(propertyIn(this.#literalsOfName(node.object), nameOf(node))?.value);
      case 'ArrayExpression':
        return all(...node.elements);
      case 'ObjectExpression':
        return all(...node.properties.map((each) => (each.type === 'Property' ? each.value : each.argument)));
      case 'TemplateLiteral':
        return all(...node.expressions);
      case 'BinaryExpression':
        return all(node.left, node.right);
      case 'UnaryExpression':
        return all(node.argument);
      case 'ArrowFunctionExpression':
        return all(node.body);
      default:
        return node.type === 'Literal';
    }
  }

  #index(program: AnyNode): void {
    const define = (name: AnyNode | undefined, value: AnyNode | null | undefined): void => {
      if (name?.type === 'Identifier' && value && !this.#values.has(name.name)) this.#values.set(name.name, value);
      if (name?.type !== 'ObjectPattern' || !value || !isShape(value)) return;
      for (const each of name.properties) define(each.type === 'Property' ? each.value : each.argument, value);
    };
    const statements = program.type === 'Program' ? program.body : [];
    for (const statement of statements) {
      const call = statement.type === 'ExpressionStatement' ? statement.expression : undefined;
      if (call?.type === 'CallExpression' && nameOf(call.callee) === '__export')
        define(call.arguments[0], call.arguments[1]);
    }
    for (const statement of statements) {
      if (statement.type === 'FunctionDeclaration') define(statement.id, statement);
      if (statement.type === 'VariableDeclaration') for (const { id, init } of statement.declarations) define(id, init);
    }
    // A module that is loaded lazily declares its names first, and assigns them in a function.
    simple(program, { AssignmentExpression: ({ left, right }) => define(left, right) });
  }

  /** What an expression names, if it does no more than name something. */
  #definitionOf(node: AnyNode, seen = new Set<AnyNode>()): AnyNode | undefined {
    if (seen.has(node)) return undefined;
    seen.add(node);
    if (node.type === 'ArrowFunctionExpression') return this.#definitionOf(node.body, seen);
    if (node.type === 'CallExpression' && WRAPS.test(nameOf(node.callee))) {
      const inner = [node.callee.type === 'MemberExpression' ? node.callee.object : undefined, node.arguments[0]];
      return inner.map((each) => each && this.#definitionOf(each, seen)).find(Boolean);
    }
    const value = node.type === 'Identifier' ? this.#values.get(node.name) : undefined;
    return value && (this.#definitionOf(value, seen) ?? value);
  }

  /** The object literals that an expression is built from, those that override others first. */
  #literalsIn(expression: AnyNode): ObjectExpression[] {
    return this.#reachedFrom(expression).filter((node) => node.type === 'ObjectExpression');
  }

  #reachedFrom(expression: AnyNode): AnyNode[] {
    const seen = new Set<AnyNode>();
    const visit = (node: AnyNode | null | undefined): void => {
      if (!node || seen.has(node)) return;
      seen.add(node);
      for (const inner of this.#partsOf(node)) visit(inner);
    };
    visit(expression);
    return [...seen];
  }

  #partsOf(node: AnyNode): readonly (AnyNode | null | undefined)[] {
    switch (node.type) {
      case 'Identifier':
        return [this.#values.get(node.name)];
      case 'ObjectExpression':
        return node.properties.filter(({ type }) => type === 'SpreadElement').reverse();
      case 'ArrayExpression':
        return node.elements;
      case 'CallExpression':
        return TAKES_NO_FIELDS.test(nameOf(node.callee)) && node.callee.type === 'MemberExpression'
          ? [node.callee.object, ...node.arguments.filter(({ type }) => type !== 'ObjectExpression').slice(0, 1)]
          : [...node.arguments, node.callee];
      case 'MemberExpression':
        return [propertyIn(this.#literalsOfName(node.object), nameOf(node))?.value ?? node.object];
      case 'SpreadElement':
      case 'ReturnStatement':
        return [node.argument];
      case 'ArrowFunctionExpression':
      case 'FunctionExpression':
      case 'FunctionDeclaration':
        return [node.body];
      case 'BlockStatement':
        return node.body;
      default:
        return [];
    }
  }

  /** For `schemas.Order`, where `schemas` is a namespace or a plain object. */
  #literalsOfName(node: AnyNode): ObjectExpression[] {
    const value = node.type === 'Identifier' ? this.#values.get(node.name) : undefined;
    return value?.type === 'ObjectExpression' ? [value] : [];
  }

  /** Among the branches of a union, an object's own literal has its tag and no other keys. */
  #fittest(literals: readonly ObjectExpression[], fields: JsonObject): ObjectExpression[] {
    const fits = (property: Property): boolean => {
      const field = fields[keyOf(property)];
      const tag = isObject(field) ? field.const : undefined;
      const text = this.#code.slice(property.value.start, property.value.end);
      return field !== undefined && (typeof tag !== 'string' || text.split(/\\?["'`]/).includes(tag));
    };
    const own = new Set(literals.filter((literal) => propertiesOf(literal).every(fits)));
    return [...own, ...literals.filter((literal) => !own.has(literal))];
  }

  #original({ line, column }: { line: number; column: number }): Location | undefined {
    const origin: Partial<SourceOrigin> = this.#map!.findOrigin(line, column + 1);
    return origin.fileName
      ? { file: origin.fileName, line: origin.lineNumber, column: origin.columnNumber }
      : undefined;
  }
}

/** The default that a node gives, in the way of zod, Valibot, ArkType or TypeBox. */
function defaultIn(node: AnyNode): AnyNode | null | undefined {
  if (node.type === 'ObjectExpression') return propertyIn([node], 'default')?.value;
  if (node.type === 'Literal') return String(node.value).includes('=') ? node : undefined;
  if (node.type === 'ArrayExpression')
    return node.elements[1]?.type === 'Literal' && node.elements[1].value === '=' ? node.elements[2] : undefined;
  if (node.type !== 'CallExpression') return undefined;
  const name = nameOf(node.callee);
  if (/^(?:_?default|prefault)\d*$/.test(name)) return node.arguments.at(-1);
  return /^(?:optional|nullish|nullable|exactOptional|undefinedable)\d*$/.test(name) ? node.arguments[1] : undefined;
}

/** The fields of an object's schema, as zod, Valibot and TypeBox give them. */
function isShape(node: AnyNode): boolean {
  return node.type === 'MemberExpression' && /^(?:shape|entries|properties)$/.test(nameOf(node));
}

function propertyIn(literals: readonly ObjectExpression[], key: string): Property | undefined {
  for (const literal of literals) {
    const found = propertiesOf(literal).findLast((property) => keyOf(property) === key);
    if (found) return found;
  }
  return undefined;
}

function propertiesOf({ properties }: ObjectExpression): Property[] {
  return properties.filter((property) => property.type === 'Property');
}

/** ArkType marks an optional field with a `?` in its key. */
function keyOf({ key }: Property): string {
  return key.type === 'Literal' ? String(key.value).replace(/\?$/, '') : nameOf(key);
}

function nameOf(node: AnyNode): string {
  if (node.type === 'MemberExpression') return nameOf(node.property);
  return node.type === 'Identifier' ? node.name : '';
}
