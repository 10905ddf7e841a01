// Works out the values of a project's expressions from its source.
//
// No condition is decided: a value is one of all that it could be. The exception is the fallback of an environment
// variable, as in `process.env.QUEUE || 'orders'`. What cannot be followed is unknown, and the caller says so.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { AnyNode, CallExpression, Identifier, LogicalExpression, NewExpression, ObjectExpression } from 'acorn';
import { lazy } from '../../common/memo.ts';
import { nameOf } from '../../plugins/build/outline.ts';
import type { Environment } from '../../settings/platform.ts';
import {
  assignmentIn,
  type Binding,
  bindingOf,
  contains,
  dottedName,
  enumMembers,
  exportsOf,
  isFunction,
  keyOf,
  usesOf,
} from './bindings.ts';
import { pathFrom } from './paths.ts';
import type { Module, Sources } from './sources.ts';
import {
  constant,
  either,
  fromJson,
  isAbsent,
  type Member,
  memberOf,
  objectOf,
  type ObjectValue,
  type Scope,
  spread,
  textOf,
  UNDEFINED,
  UNKNOWN,
  type Value,
} from './values.ts';

const MAX_STEPS = 200_000;
const LIST_CHANGES = /^(?:push|unshift|splice|reverse|sort|pop|shift)$/;

export const scopeOf = (module: Module): Scope => ({ module, calls: new Map() });

export class Evaluator {
  readonly #sources: Sources;
  readonly #env: Environment;
  readonly #root: string;
  readonly #exports = new Map<string, Value>();
  /** A value that depends on itself is unknown. */
  readonly #active = new Set<AnyNode>();
  #steps = 0;

  /** `root` is the folder that the program is started in. */
  constructor(sources: Sources, env: Environment, root: string) {
    this.#sources = sources;
    this.#env = env;
    this.#root = root;
  }

  valueOf(node: AnyNode | null | undefined, scope: Scope): Value {
    if (!node) return UNDEFINED;
    if (this.#active.size === 0) this.#steps = 0;
    if (this.#active.has(node) || ++this.#steps > MAX_STEPS) return UNKNOWN;
    this.#active.add(node);
    try {
      return this.#evaluate(node, scope);
    } finally {
      this.#active.delete(node);
    }
  }

  #evaluate(node: AnyNode, scope: Scope): Value {
    const of = (inner: AnyNode | null | undefined): Value => this.valueOf(inner, scope);
    if (isFunction(node)) return { kind: 'function', node, scope };
    switch (node.type) {
      case 'Literal':
        return constant(node.value);
      case 'Identifier':
        return this.#named(node.name, node, scope);
      case 'MetaProperty':
        return { kind: 'external', name: 'import.meta' };
      case 'AwaitExpression':
        return of(node.argument);
      case 'ChainExpression':
        return of(node.expression);
      case 'AssignmentExpression':
        return node.operator === '=' ? of(node.right) : of(node.left);
      case 'UnaryExpression':
        return node.operator === 'void' ? UNDEFINED : UNKNOWN;
      case 'ConditionalExpression':
        return either([of(node.consequent), of(node.alternate)]);
      case 'LogicalExpression':
        return this.#logical(node, scope);
      case 'BinaryExpression':
        return node.operator === '+' ? joined([of(node.left), of(node.right)]) : UNKNOWN;
      case 'TemplateLiteral':
        return joined(
          node.quasis.flatMap(({ value, tail }, index) => [
            constant(value.cooked),
            ...(tail ? [] : [of(node.expressions[index])]),
          ]),
        );
      case 'ArrayExpression':
        return this.#list(node.elements, scope);
      case 'ObjectExpression':
        return this.#object(node, scope);
      case 'MemberExpression': {
        const key = keyOf(node) ?? textOf(of(node.property));
        return key === undefined ? UNKNOWN : this.#member(of(node.object), key, scope);
      }
      case 'ImportExpression':
        return this.#imported(textOf(of(node.source)), scope.module);
      case 'CallExpression':
      case 'NewExpression':
        return this.#call(node, scope);
      default:
        return UNKNOWN;
    }
  }

  #logical({ operator, left, right }: LogicalExpression, scope: Scope): Value {
    const [first, second] = [this.valueOf(left, scope), this.valueOf(right, scope)];
    if (operator === '&&') return either([UNDEFINED, second]);
    if (first.kind === 'constant') {
      if (operator === '||' ? first.value : first.value !== undefined && first.value !== null) return first;
      return second.kind === 'constant'
        ? constant(second.value, [first, second])
        : isAbsent(first)
          ? second
          : either([first, second]);
    }
    return first.kind === 'unknown' || first.kind === 'either' || first.kind === 'external'
      ? either([first, second])
      : first;
  }

  #list(elements: readonly (AnyNode | null)[], scope: Scope): Value & { kind: 'list' } {
    const items = elements.flatMap((element) => {
      if (element?.type !== 'SpreadElement') return [this.valueOf(element, scope)];
      const list = this.valueOf(element.argument, scope);
      return list.kind === 'list' ? list.items : [UNKNOWN];
    });
    return { kind: 'list', items };
  }

  #object({ properties }: ObjectExpression, scope: Scope): ObjectValue {
    return properties.reduce((object: ObjectValue, property) => {
      const at = scope.module.locate(property);
      if (property.type === 'SpreadElement') return spread(object, this.valueOf(property.argument, scope), at);
      const key = keyOf(property) ?? textOf(this.valueOf(property.key, scope));
      if (key === undefined) return spread(object, UNKNOWN, at);
      const value = lazy(() => (property.kind === 'init' ? this.valueOf(property.value, scope) : UNKNOWN));
      return { kind: 'object', members: new Map(object.members).set(key, { at, value }), gaps: object.gaps };
    }, objectOf());
  }

  #member(owner: Value, key: string, { module: { file } }: Scope): Value {
    if (owner.kind === 'external' && owner.name === 'process.env')
      return { kind: 'constant', value: this.#env[key], variables: [key] };
    if (owner.kind === 'external' && owner.name === 'import.meta') {
      const place = new Map([
        ['url', pathToFileURL(file).href],
        ['filename', file],
        ['dirname', dirname(file)],
      ]);
      if (place.has(key)) return constant(place.get(key));
    }
    // A URL is held as its text.
    const url = textOf(owner);
    if (url?.startsWith('file://') && key === 'pathname') return constant(fileURLToPath(url));
    if (url !== undefined && key === 'href') return owner;
    return memberOf(owner, key);
  }

  #named(name: string, from: AnyNode, scope: Scope): Value {
    const { module } = scope;
    const binding = bindingOf(name, from, module);
    if (!binding) {
      if (name === '__filename' || name === '__dirname')
        return constant(name === '__dirname' ? dirname(module.file) : module.file);
      return name === 'undefined' ? UNDEFINED : { kind: 'external', name };
    }
    const uses = usesOf(binding, module);
    const assigned = uses.flatMap((use) => {
      const [parent] = module.ancestorsOf(use);
      if (parent?.type !== 'AssignmentExpression' || parent.left !== use) return [];
      return parent.operator === '+=' ? UNKNOWN : this.valueOf(parent.right, scope);
    });
    const value = either([...this.#declared(binding, scope, assigned.length > 0), ...assigned]);
    const changed = uses.reduce((each, use) => this.#changedBy(use, binding, each, scope), value);
    const [exported] = [...exportsOf(module)].find(([, { node, from }]) => !from && dottedName(node) === name) ?? [];
    const isExported = exported !== undefined && binding.scope === module.program && assigned.length === 0;
    return isExported ? { ...changed, origin: { file: module.file, name: exported } } : changed;
  }

  /** What a binding starts as. Nothing, for a variable that gets its value later. */
  #declared({ id, declaration, scope: visibleIn }: Binding, scope: Scope, isAssigned: boolean): Value[] {
    const { module } = scope;
    if (isFunction(declaration) && declaration === visibleIn) {
      const index = declaration.params.findIndex((param) => contains(param, id));
      const given = scope.calls.get(declaration);
      return [given ? this.#destructured(declaration.params[index]!, id, given[index] ?? UNDEFINED, scope) : UNKNOWN];
    }
    if (declaration.type === 'VariableDeclarator') {
      const loop = visibleIn.type === 'ForOfStatement' ? this.valueOf(visibleIn.right, scope) : undefined;
      if (loop)
        return [loop.kind === 'list' ? this.#destructured(declaration.id, id, either(loop.items), scope) : UNKNOWN];
      if (!declaration.init) return isAssigned ? [] : [UNKNOWN];
      return [this.#destructured(declaration.id, id, this.valueOf(declaration.init, scope), scope)];
    }
    const [statement] = module.ancestorsOf(declaration);
    if (statement?.type !== 'ImportDeclaration') return [this.valueOf(declaration, scope)];
    const imported = this.#imported(String(statement.source.value), module);
    if (declaration.type === 'ImportNamespaceSpecifier') return [imported];
    if (declaration.type === 'ImportSpecifier') return [this.#member(imported, nameOf(declaration.imported), scope)];
    // The default of CommonJS and of JSON is the whole module.
    return [imported.kind === 'object' && imported.members.has('default') ? memberOf(imported, 'default') : imported];
  }

  #destructured(pattern: AnyNode, id: Identifier, value: Value, scope: Scope): Value {
    if (pattern === id) return value;
    if (pattern.type === 'AssignmentPattern') {
      const isMissing = value.kind === 'constant' && value.value === undefined;
      const fallback = isMissing ? this.valueOf(pattern.right, scope) : value;
      const given = isMissing && fallback.kind === 'constant' ? constant(fallback.value, [value]) : fallback;
      return this.#destructured(pattern.left, id, given, scope);
    }
    if (pattern.type === 'ArrayPattern') {
      const index = pattern.elements.findIndex((element) => element && contains(element, id));
      return this.#destructured(pattern.elements[index]!, id, memberOf(value, String(index)), scope);
    }
    const property = pattern.type === 'ObjectPattern' && pattern.properties.find((each) => contains(each, id));
    const key = property && property.type === 'Property' ? keyOf(property) : undefined;
    if (!property || property.type !== 'Property' || key === undefined) return UNKNOWN;
    return this.#destructured(property.value, id, this.#member(value, key, scope), scope);
  }

  /** An object or a list after a use of its name, which may be `name.a.b = …`, `name.a.push(…)` or `Object.assign(name, …)`. */
  #changedBy(use: Identifier, binding: Binding, value: Value, scope: Scope): Value {
    if (value.kind !== 'object' && value.kind !== 'list') return value;
    const ancestors = scope.module.ancestorsOf(use);
    const keys: (string | undefined)[] = [];
    let target: AnyNode = use;
    for (const parent of ancestors) {
      if (parent.type !== 'MemberExpression' || parent.object !== target) break;
      keys.push(keyOf(parent));
      target = parent;
    }
    const action = ancestors[keys.length];
    const at = scope.module.locate(use);
    const change = (old: Value, [key, ...rest]: typeof keys, leaf: (old: Value) => Value): Value => {
      if (old.kind === 'list') return UNKNOWN;
      if (old.kind !== 'object' || key === undefined) return old.kind === 'object' ? spread(old, UNKNOWN, at) : UNKNOWN;
      const next = lazy(() => (rest.length > 0 ? change(memberOf(old, key), rest, leaf) : leaf(memberOf(old, key))));
      return { kind: 'object', members: new Map(old.members).set(key, { at, value: next }), gaps: old.gaps };
    };
    const apply = (path: typeof keys, leaf: (old: Value) => Value): Value =>
      path.length > 0 ? change(value, path, leaf) : leaf(value);
    const isCertain = !ancestors.some(({ type }) =>
      /^(?:If|Switch)Statement|^(?:Conditional|Logical)Expression/.test(type),
    );
    // There is no telling when another function makes its change.
    const isLate = !contains(ancestors.find(isFunction) ?? binding.scope, binding.scope);
    const becoming =
      (next: (old: Value) => Value) =>
      (old: Value): Value => {
        if (isLate) return UNKNOWN;
        return isCertain ? next(old) : either([old, next(old)]);
      };

    if (action?.type === 'AssignmentExpression' && action.left === target && keys.length > 0) {
      const given = (): Value => this.valueOf(action.right, scope);
      return apply(
        keys,
        becoming((old) => (action.operator === '=' ? given() : either([old, given()]))),
      );
    }
    if (action?.type !== 'CallExpression') return value;
    if (action.callee === target && LIST_CHANGES.test(keys.at(-1) ?? ''))
      return apply(keys.slice(0, -1), () => UNKNOWN);
    if (action.arguments[0] !== target || dottedName(action.callee) !== 'Object.assign') return value;
    return apply(
      keys,
      becoming((old) => assigned([old, ...this.#list(action.arguments.slice(1), scope).items], at)),
    );
  }

  #call(node: CallExpression | NewExpression, scope: Scope): Value {
    const callee = this.valueOf(node.callee, scope);
    const args = this.#list(node.arguments, scope).items;
    if (callee.kind === 'external') return this.#callExternal(callee.name, args, node, scope);
    if (node.callee.type === 'MemberExpression' && keyOf(node.callee) === 'toString') {
      const owner = this.valueOf(node.callee.object, scope);
      if (textOf(owner) !== undefined) return owner;
    }
    const result =
      callee.kind === 'function' && node.type === 'CallExpression' ? this.#resultOf(callee, args) : UNKNOWN;
    const isNameable = callee.origin && !callee.origin.isCalled && args.length === 0;
    return isNameable ? { ...result, origin: { ...callee.origin, isCalled: true } } : result;
  }

  #resultOf({ node, scope: outer }: Value & { kind: 'function' }, args: readonly Value[]): Value {
    const { module } = outer;
    const scope = { module, calls: new Map(outer.calls).set(node, args) };
    if (node.body.type !== 'BlockStatement') return this.valueOf(node.body, scope);
    const members = enumMembers(node.body.body);
    if (members) return objectOf(members.map(([key, value]) => [key, this.#memberAt(value, scope)]));
    const returned = module.nodes.flatMap((each) => {
      const isOwn = each.type === 'ReturnStatement' && module.ancestorsOf(each).find(isFunction) === node;
      return isOwn ? [this.valueOf(each.argument, scope)] : [];
    });
    return either(returned);
  }

  #callExternal(name: string, args: readonly Value[], node: AnyNode, { module }: Scope): Value {
    const [first = UNDEFINED] = args;
    if (name === 'require') return this.#imported(textOf(first), module);
    if (name === 'module.createRequire') return { kind: 'external', name: 'require' };
    if (name === 'Object.freeze' || name === 'Promise.resolve') return first;
    if (name === 'Object.assign') return assigned(args, module.locate(node));
    if (/^(?:Number|(?:Number\.)?parseInt)$/.test(name) && first.kind === 'constant')
      return constant(Number(first.value), args);

    return pathFrom(name, args, module.file, this.#root);
  }

  #imported(specifier: string | undefined, importer: Module): Value {
    if (specifier === undefined) return UNKNOWN;
    const file = this.#sources.resolve(importer.file, specifier);
    if (file === undefined) return { kind: 'external', name: specifier.replace(/^node:/, '') };
    if (file.endsWith('.json')) return fromJson(JSON.parse(readFileSync(file, 'utf8').trim()), { file });
    const known = this.#exports.get(file);
    if (known) return known;
    this.#exports.set(file, UNKNOWN);
    const namespace = this.#namespaceOf(this.#sources.module(file));
    this.#exports.set(file, namespace);
    return namespace;
  }

  #namespaceOf(module: Module): Value {
    const { file, program } = module;
    const scope = scopeOf(module);
    let whole: Value = objectOf();
    for (const statement of program.body) {
      const at = module.locate(statement);
      if (statement.type === 'ExportAllDeclaration' && !statement.exported && whole.kind === 'object')
        whole = spread(whole, this.#imported(String(statement.source.value), module), at);
      const assignment = assignmentIn(statement);
      if (assignment?.target === 'module.exports') whole = this.valueOf(assignment.value, scope);
    }
    if (whole.kind !== 'object') return { ...whole, origin: { file, name: 'default' } };
    const members = new Map(whole.members);
    for (const [name, { node, from, key }] of exportsOf(module)) {
      const imported = (): Value => this.#imported(from, module);
      const value = (): Value => (key === undefined ? imported() : memberOf(imported(), key));
      members.set(name, { ...this.#memberAt(node, scope), ...(from !== undefined && { value }) });
    }
    for (const [name, { at, value }] of members)
      members.set(name, { at, value: lazy(() => ({ ...value(), origin: { file, name } })) });
    return { kind: 'object', members, gaps: whole.gaps, file };
  }

  #memberAt(node: AnyNode, scope: Scope): Member {
    return { at: scope.module.locate(node), value: () => this.valueOf(node, scope) };
  }
}

function joined(parts: readonly Value[]): Value {
  const texts = parts.flatMap((part) => textOf(part) ?? []);
  return texts.length === parts.length ? constant(texts.join(''), parts) : UNKNOWN;
}

function assigned(objects: readonly Value[], at: Member['at']): Value {
  return objects.reduce((whole: ObjectValue, each) => spread(whole, each, at), objectOf());
}
