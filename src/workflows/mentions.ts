// Which of a plugin's workflows may call an activity, as far as their compiled code shows. A name that a run works
// out, or is given, does not show.
import { type AnyNode, type ExpressionStatement, type FunctionExpression, parse } from 'acorn';
import { fullAncestor as walk } from 'acorn-walk';
import { remember } from '../common/memo.ts';
import type { WorkflowPlugin } from './host-bundle.ts';

/** What one statement at the top of the code refers to. */
interface Words {
  readonly variables: Set<string>;
  /** Strings, as in `activity('Ship')`, and the properties that it reads, as of `proxyActivities()`. */
  readonly names: Set<string>;
}

/** The names that the code of each workflow type mentions, with that of its helpers and of the children that it starts. */
export function mentionsOf({
  descriptor,
  code,
}: Pick<WorkflowPlugin, 'descriptor' | 'code'>): Map<string, Set<string>> {
  const [wrapper] = parse(code.bundle.code, { ecmaVersion: 'latest' }).body as [ExpressionStatement];
  const declaring = new Map<string, Words[]>();
  const variablesOfExport = new Map<string, string[]>();
  const forAll: Words[] = [];
  for (const statement of (wrapper.expression as FunctionExpression).body.body) {
    if (statement.type === 'ExpressionStatement' && keepsName(statement.expression)) continue;
    const exported = exportsIn(statement).filter(([name]) => code.exports.includes(name));
    for (const [name, value] of exported) remember(variablesOfExport, name, () => []).push(...wordsIn(value).variables);
    if (exported.length > 0) continue;
    const declared = declaredBy(statement);
    if (declared.length === 0) forAll.push(wordsIn(statement));
    for (const [variable, words] of declared) remember(declaring, variable, () => []).push(words);
  }

  const statementsOf = (name: string): Words[] => {
    const variables = variablesOfExport.get(name) ?? declaring.keys();
    return [...variables].flatMap((variable) => declaring.get(variable) ?? []);
  };
  const mentionedBy = (workflow: string): Set<string> => {
    const reached = new Set([...forAll, ...statementsOf(workflow)]);
    for (const { variables, names } of reached) {
      const children = code.exports.filter((name) => names.has(name) || names.has(descriptor.prefix + name));
      const next = [...[...variables].flatMap((name) => declaring.get(name) ?? []), ...children.flatMap(statementsOf)];
      for (const words of next) reached.add(words);
    }
    return new Set([...reached].flatMap(({ names }) => [...names]));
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

function declaredBy(statement: AnyNode): [variable: string, words: Words][] {
  const declaring = (pattern: AnyNode, words: Words): [string, Words][] =>
    [...wordsIn(pattern).variables].map((variable) => [variable, words]);
  if (statement.type === 'FunctionDeclaration' || statement.type === 'ClassDeclaration')
    return declaring(statement.id!, wordsIn(statement));
  if (statement.type !== 'VariableDeclaration') return [];
  return statement.declarations.flatMap((declarator) => {
    const { id, init } = declarator;
    if (id.type !== 'ObjectPattern' || !init) return declaring(id, wordsIn(declarator));
    // In `const { Charge, Ship } = proxyActivities()`, each variable stands for one name.
    return id.properties.flatMap((each) => {
      const words = wordsIn(init);
      if (each.type === 'Property') words.names.add(nameOf(each.key));
      return declaring(each.type === 'Property' ? each.value : each.argument, words);
    });
  });
}

function wordsIn(root: AnyNode): Words {
  const words: Words = { variables: new Set(), names: new Set() };
  walk(root, (node, _state, ancestors) => {
    if (node.type === 'Literal' && keepsName(ancestors.at(-2))) return;
    if (node.type === 'Identifier') words.variables.add(node.name);
    else if (node.type === 'Literal' || node.type === 'TemplateElement') words.names.add(nameOf(node));
    else if (node.type === 'MemberExpression' && !node.computed) words.names.add(nameOf(node.property));
    else if (node.type === 'ObjectPattern')
      for (const each of node.properties) if (each.type === 'Property') words.names.add(nameOf(each.key));
  });
  return words;
}

function nameOf(node: AnyNode): string {
  if (node.type === 'TemplateElement') return node.value.cooked ?? '';
  return node.type === 'Identifier' ? node.name : node.type === 'Literal' ? String(node.value) : '';
}
