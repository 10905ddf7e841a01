// Reads from a plugin's compiled workflow code which activities each workflow may call.
import { type AnyNode, type ExpressionStatement, type FunctionExpression, parse } from 'acorn';
import { fullAncestor as walk } from 'acorn-walk';
import { remember } from '../common/memo.ts';
import type { WorkflowPlugin } from '../workflows/host-bundle.ts';

export type WorkflowCode = Pick<WorkflowPlugin, 'descriptor' | 'code'>;

export interface Mentions {
  /** Strings, as in `activity('Ship')`, and the properties that it reads, as of `proxyActivities()`. */
  readonly names: Set<string>;
  /** The strings that it joins with others, as in `'Ship' + carrier`. */
  readonly fragments: Set<string>;
  /** Whether it may call by a name that it works out, or is given. */
  computesNames: boolean;
}

/** What one statement at the top level of the code refers to. */
interface References extends Mentions {
  readonly variables: Set<string>;
}

const CALLS_BY_NAME = /^(?:activity|schedule(?:Local)?Activity|executeChild|startChild)$/;

/** What the code of each workflow type mentions, with that of its helpers and of the children that it starts. */
export function mentionsOf({ descriptor, code }: WorkflowCode): Map<string, Mentions> {
  const [wrapper] = parse(code.bundle.code, { ecmaVersion: 'latest' }).body as [ExpressionStatement];
  const declaring = new Map<string, References[]>();
  const variablesOfExport = new Map<string, string[]>();
  const forAll: References[] = [];
  for (const statement of (wrapper.expression as FunctionExpression).body.body) {
    if (statement.type === 'ExpressionStatement' && keepsName(statement.expression)) continue;
    const exported = exportsIn(statement).filter(([name]) => code.exports.includes(name));
    for (const [name, value] of exported)
      remember(variablesOfExport, name, () => []).push(...referencesIn(value).variables);
    if (exported.length > 0) continue;
    const declared = declaredBy(statement);
    if (declared.length === 0) forAll.push(referencesIn(statement));
    for (const [variable, references] of declared) remember(declaring, variable, () => []).push(references);
  }

  const statementsOf = (name: string): References[] => {
    const variables = variablesOfExport.get(name) ?? declaring.keys();
    return [...variables].flatMap((variable) => declaring.get(variable) ?? []);
  };
  const mentionedBy = (workflow: string): Mentions => {
    const reached = new Set([...forAll, ...statementsOf(workflow)]);
    for (const { variables, names } of reached) {
      const children = code.exports.filter((name) => names.has(name) || names.has(descriptor.prefix + name));
      const next = [...[...variables].flatMap((name) => declaring.get(name) ?? []), ...children.flatMap(statementsOf)];
      for (const references of next) reached.add(references);
    }
    const all = [...reached];
    return {
      names: new Set(all.flatMap(({ names }) => [...names])),
      fragments: new Set(all.flatMap(({ fragments }) => [...fragments])),
      computesNames: all.some(({ computesNames }) => computesNames),
    };
  };
  return new Map(code.exports.map((name) => [descriptor.prefix + name, mentionedBy(name)]));
}

/** The compiler lists a module's exports as `__export(module, { Name: () => variable })`. */
function exportsIn(statement: AnyNode): [string, AnyNode][] {
  const call = statement.type === 'ExpressionStatement' ? statement.expression : undefined;
  if (call?.type !== 'CallExpression' || nameOf(call.callee) !== '__export') return [];
  const [, list] = call.arguments;
  if (list?.type !== 'ObjectExpression') return [];
  return list.properties.flatMap((each) => (each.type === 'Property' ? [[nameOf(each.key), each.value]] : []));
}

/** The compiler keeps a function's name with `__name(value, 'Name')`, which neither calls nor mentions it. */
function keepsName(node: AnyNode | undefined): boolean {
  return node?.type === 'CallExpression' && nameOf(node.callee) === '__name';
}

function declaredBy(statement: AnyNode): [variable: string, references: References][] {
  const declaring = (pattern: AnyNode, references: References): [string, References][] =>
    [...referencesIn(pattern).variables].map((variable) => [variable, references]);
  if (statement.type === 'FunctionDeclaration' || statement.type === 'ClassDeclaration')
    return declaring(statement.id!, referencesIn(statement));
  if (statement.type !== 'VariableDeclaration') return [];
  return statement.declarations.flatMap((declarator) => {
    const { id, init } = declarator;
    if (id.type !== 'ObjectPattern' || !init) return declaring(id, referencesIn(declarator));
    // In `const { Charge, Ship } = proxyActivities()`, each variable stands for one name.
    return id.properties.flatMap((each) => {
      const references = referencesIn(init);
      if (each.type === 'Property') references.names.add(nameOf(each.key));
      return declaring(each.type === 'Property' ? each.value : each.argument, references);
    });
  });
}

function referencesIn(root: AnyNode): References {
  const references: References = { variables: new Set(), names: new Set(), fragments: new Set(), computesNames: false };
  walk(root, (node, _state, ancestors) => {
    const parent = ancestors.at(-2);
    if (node.type === 'Literal' && keepsName(parent)) return;
    references.computesNames ||= computesName(node);
    if (isJoined(node, parent) && /^[\p{L}\p{N}_./:-]+$/u.test(nameOf(node))) references.fragments.add(nameOf(node));
    if (node.type === 'Identifier') references.variables.add(node.name);
    else if (node.type === 'Literal' || node.type === 'TemplateElement') references.names.add(nameOf(node));
    else if (node.type === 'MemberExpression' && !node.computed) references.names.add(nameOf(node.property));
    else if (node.type === 'ObjectPattern')
      for (const each of node.properties) if (each.type === 'Property') references.names.add(nameOf(each.key));
  });
  return references;
}

/** Any `object[key]` counts, since the object may be a proxy of activities. */
function computesName(node: AnyNode): boolean {
  if (node.type === 'MemberExpression') return node.computed && node.property.type !== 'Literal';
  if (node.type !== 'CallExpression') return false;
  // The compiler writes the call of an imported function as `(0, module.activity)(name)`.
  const callee = node.callee.type === 'SequenceExpression' ? node.callee.expressions.at(-1)! : node.callee;
  const called = nameOf(callee.type === 'MemberExpression' ? callee.property : callee);
  return CALLS_BY_NAME.test(called) && node.arguments[0]?.type !== 'Literal';
}

function isJoined(node: AnyNode, parent: AnyNode | undefined): boolean {
  if (parent?.type === 'TemplateLiteral') return node.type === 'TemplateElement' && parent.expressions.length > 0;
  return parent?.type === 'BinaryExpression' && node.type === 'Literal' && typeof node.value === 'string';
}

function nameOf(node: AnyNode): string {
  if (node.type === 'TemplateElement') return node.value.cooked ?? '';
  return node.type === 'Identifier' ? node.name : node.type === 'Literal' ? String(node.value) : '';
}
