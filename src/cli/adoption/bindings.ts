// Reads syntax trees: where a name is declared and used, and what a module exports.
import type { AnyNode, Function as FunctionNode, Identifier, MemberExpression, Pattern, Property } from 'acorn';
import { nameOf } from '../../plugins/build/outline.ts';
import type { Module } from './sources.ts';

export interface Binding {
  /** The name where it is declared. */
  readonly id: Identifier;
  /** A declarator, a function, a class or an import. For a parameter, it is the function. */
  readonly declaration: AnyNode;
  /** The node that the name is visible in. */
  readonly scope: AnyNode;
}

export function isFunction(node: AnyNode): node is AnyNode & FunctionNode {
  return ['FunctionDeclaration', 'FunctionExpression', 'ArrowFunctionExpression'].includes(node.type);
}

/** Undefined for a global. */
export function bindingOf(name: string, from: AnyNode, module: Module): Binding | undefined {
  for (const scope of [from, ...module.ancestorsOf(from)]) {
    for (const [pattern, declaration] of declarationsIn(scope)) {
      const id = namesIn(pattern).find((each) => each.name === name);
      if (id) return { id, declaration, scope };
    }
  }
  return undefined;
}

/** Each use of a binding, but for its declaration. */
export function usesOf({ id }: Binding, module: Module): Identifier[] {
  const named = module.nodes.filter((node): node is Identifier => node.type === 'Identifier' && node.name === id.name);
  return named.filter((node) => {
    const [parent] = module.ancestorsOf(node);
    const isKey = parent?.type === 'Property' && !parent.computed && parent.value !== node;
    const isMember = parent?.type === 'MemberExpression' && !parent.computed && parent.property === node;
    return node !== id && !isKey && !isMember && bindingOf(id.name, node, module)?.id === id;
  });
}

/** The names that a statement declares. */
function declaredBy(statement: AnyNode | null | undefined): [Pattern, AnyNode][] {
  switch (statement?.type) {
    case 'VariableDeclaration':
      return statement.declarations.map((declarator) => [declarator.id, declarator]);
    case 'FunctionDeclaration':
    case 'ClassDeclaration':
      return statement.id ? [[statement.id, statement]] : [];
    case 'ImportDeclaration':
      return statement.specifiers.map((specifier) => [specifier.local, specifier]);
    case 'ExportNamedDeclaration':
    case 'ExportDefaultDeclaration':
      return declaredBy(statement.declaration);
    default:
      return [];
  }
}

function declarationsIn(scope: AnyNode): [Pattern, AnyNode][] {
  if (isFunction(scope)) return scope.params.map((param) => [param, scope]);
  if (scope.type === 'Program' || scope.type === 'BlockStatement') return scope.body.flatMap(declaredBy);
  if (scope.type === 'SwitchCase') return scope.consequent.flatMap(declaredBy);
  if (scope.type === 'ForStatement') return declaredBy(scope.init);
  if (scope.type === 'ForOfStatement' || scope.type === 'ForInStatement') return declaredBy(scope.left);
  return scope.type === 'CatchClause' && scope.param ? [[scope.param, scope]] : [];
}

function namesIn(pattern: Pattern | null): Identifier[] {
  switch (pattern?.type) {
    case 'Identifier':
      return [pattern];
    case 'ObjectPattern':
      return pattern.properties.flatMap((each) => namesIn(each.type === 'Property' ? each.value : each));
    case 'ArrayPattern':
      return pattern.elements.flatMap(namesIn);
    case 'AssignmentPattern':
      return namesIn(pattern.left);
    case 'RestElement':
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

/** The key of a property or of a member, unless it is computed from something other than a literal. */
export function keyOf(node: Pick<Property, 'type' | 'key' | 'computed'> | MemberExpression): string | undefined {
  const key = node.type === 'Property' ? node.key : node.property;
  if (key.type === 'Literal') return String(key.value);
  return key.type === 'Identifier' && !node.computed ? key.name : undefined;
}

/** `a.b.c` for names and members, with `()` for a call among them. */
export function dottedName(node: AnyNode): string {
  if (node.type === 'Identifier') return node.name;
  if (node.type === 'MemberExpression') return `${dottedName(node.object)}.${keyOf(node) ?? '…'}`;
  if (node.type === 'CallExpression') return `${dottedName(node.callee)}()`;
  return '…';
}

export function contains(outer: AnyNode, inner: AnyNode): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/** An expression or a declaration of the module, or else what the module `from` has under `key`, or as a whole. */
interface Export {
  readonly node: AnyNode;
  readonly from?: string;
  readonly key?: string;
}

/** The exports that a module names, in either module system. */
export function exportsOf({ program }: Module): Map<string, Export> {
  const exports = new Map<string, Export>();
  for (const statement of program.body) {
    const from = 'source' in statement && statement.source ? String(statement.source.value) : undefined;
    if (statement.type === 'ExportDefaultDeclaration') exports.set('default', { node: statement.declaration });
    if (statement.type === 'ExportAllDeclaration' && statement.exported)
      exports.set(nameOf(statement.exported), { node: statement, from });
    if (statement.type === 'ExportNamedDeclaration') {
      for (const node of declaredBy(statement).flatMap(([pattern]) => namesIn(pattern)))
        exports.set(node.name, { node });
      for (const { local, exported } of statement.specifiers)
        exports.set(nameOf(exported), { node: local, from, key: nameOf(local) });
    }
    const assignment = assignmentIn(statement);
    const [, name] = /^(?:module\.)?exports\.([^.]+)$/.exec(assignment?.target ?? '') ?? [];
    if (name !== undefined) exports.set(name, { node: assignment!.value });
  }
  return exports;
}

export function assignmentIn(statement: AnyNode): { target: string; value: AnyNode } | undefined {
  if (statement.type !== 'ExpressionStatement' || statement.expression.type !== 'AssignmentExpression')
    return undefined;
  return { target: dottedName(statement.expression.left), value: statement.expression.right };
}

/** An enum of strings is compiled to a function of assignments such as `Queue["Orders"] = "orders"`, and a return. */
export function enumMembers(statements: readonly AnyNode[]): [string, AnyNode][] | undefined {
  const last = statements.at(-1);
  const name =
    last?.type === 'ReturnStatement' && last.argument?.type === 'Identifier' ? last.argument.name : undefined;
  const members = statements.slice(0, -1).map(assignmentIn);
  const isEnum =
    members.length > 0 && members.every((each) => each?.target.startsWith(`${name}.`) && each.value.type === 'Literal');
  return isEnum ? members.map((each) => [each!.target.slice(name!.length + 1), each!.value]) : undefined;
}
