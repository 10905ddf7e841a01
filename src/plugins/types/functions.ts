// Finds the functions that a plugin serves: those that a module exports, or that a program gives to `Worker.create`.
import {
  isAsExpression,
  isAwaitExpression,
  isBlock,
  isCallExpression,
  isObjectLiteralExpression,
  isParenthesizedExpression,
  isPropertyAccessExpression,
  isPropertyAssignment,
  isReturnStatement,
  isSatisfiesExpression,
  isSpreadAssignment,
  isVariableDeclaration,
  type Node,
  SyntaxKind,
} from 'typescript/ast';
import { type Symbol, SymbolFlags, type Type, TypeFlags } from 'typescript/sync';
import type { Location } from '../../common/problem.ts';
import { type Compilation, isInstalled } from './compiler.ts';
import { targetOf } from './written.ts';

/** How many variables and calls are followed from `Worker.create` to its activities. */
const MAX_STEPS = 16;

/** An export, or a member of an object, which may be a function. */
export interface Member {
  readonly name: string;
  readonly type: Type;
  /** Holds its comment. */
  readonly symbol: Symbol;
  readonly at: Location;
}

/** A module's named exports. As at run time, the members of its default export count too, if `withDefault`. */
export function exportsOf(compiled: Compilation, file: string, withDefault: boolean): Member[] {
  const { checker } = compiled;
  const module = checker.getSymbolOfSourceFile(file);
  if (!module) return [];
  const whole = module.getExports().get('export=' as never);
  const exported = checker.getTypeOfSymbol(whole ? targetOf(checker, whole) : module);
  const named = membersOf(compiled, exported, { file });
  const fallback = withDefault ? named.find(({ name }) => name === 'default') : undefined;
  const all = [...(fallback ? membersOf(compiled, fallback.type, fallback.at) : []), ...named];
  return [...new Map(all.map((member) => [member.name, member])).values()].filter(({ name }) => name !== 'default');
}

/** Empty when the types do not say which activities the worker has. */
export function workerActivitiesOf(compiled: Compilation, file: string): Member[] {
  const others = compiled.program.getSourceFileNames().filter((name) => !isInstalled(name));
  for (const name of [file, ...others]) {
    const source = compiled.program.getSourceFile(name);
    const calls = source?.text.includes('create') ? descendantsOf(source).filter(isCallExpression) : [];
    const found = calls.flatMap((call) => {
      const [options] = call.arguments;
      const type = options && createsWorker(compiled, call.expression) && activitiesIn(compiled, options, MAX_STEPS);
      return type ? membersOf(compiled, type, compiled.locate(call) ?? { file }) : [];
    });
    if (found.length > 0) return [...new Map(found.toReversed().map((each) => [each.name, each])).values()].reverse();
  }
  return [];
}

/** What `Object.entries` would give: the methods of a class are not among them. */
function membersOf(compiled: Compilation, type: Type, around: Location): Member[] {
  const { checker } = compiled;
  return type
    .getNonNullableType()
    .getProperties()
    .flatMap((property): Member[] => {
      const symbol = targetOf(checker, property);
      const declaration = compiled.declarationOf(symbol);
      const isInherited = symbol.flags & SymbolFlags.Method && declaration?.parent.kind === SyntaxKind.ClassDeclaration;
      if (isInherited || compiled.isBuiltIn(symbol) || /^__[@#]/.test(property.escapedName)) return [];
      const at = compiled.locate(declaration) ?? compiled.locate(compiled.declarationOf(property)) ?? around;
      return [{ name: property.name, type: checker.getTypeOfSymbol(property), symbol, at }];
    });
}

function createsWorker({ checker }: Compilation, callee: Node): boolean {
  if (!isPropertyAccessExpression(callee) || callee.name.text !== 'create') return false;
  const owner = callee.expression;
  return /\bWorker$/.test(owner.getText()) || checker.getTypeAtLocation(owner).getSymbol()?.name === 'Worker';
}

/** The type of the `activities` in a worker's options. `WorkerOptions` says only `object`, so the value is followed. */
function activitiesIn(compiled: Compilation, options: Node, steps: number): Type | undefined {
  const { checker } = compiled;
  const declared = checker.getTypeOfPropertyOfType(checker.getTypeAtLocation(options), 'activities');
  if (declared && listsMembers(declared)) return declared;
  if (steps === 0) return undefined;
  if (!isObjectLiteralExpression(options)) {
    const value = valueOf(compiled, options);
    return value && activitiesIn(compiled, value, steps - 1);
  }
  for (const property of options.properties.toReversed()) {
    if (isSpreadAssignment(property)) {
      const spread = activitiesIn(compiled, property.expression, steps - 1);
      if (spread) return spread;
    } else if (property.name.getText() === 'activities') {
      let value: Node | undefined = isPropertyAssignment(property) ? property.initializer : property;
      for (let left = steps; value && left > 0; left--, value = valueOf(compiled, value)) {
        const type = checker.getTypeAtLocation(value);
        if (listsMembers(type)) return type;
      }
      return undefined;
    }
  }
  return undefined;
}

function listsMembers(type: Type): boolean {
  return !(type.flags & TypeFlags.Any) && type.getNonNullableType().getProperties().length > 0;
}

/** The expression that another takes its value from: a variable's initializer, or all that a function returns. */
function valueOf(compiled: Compilation, node: Node): Node | undefined {
  const { checker } = compiled;
  if (isParenthesizedExpression(node) || isAsExpression(node) || isSatisfiesExpression(node) || isAwaitExpression(node))
    return node.expression;
  if (isCallExpression(node)) {
    const declaration = checker.getResolvedSignature(node).declaration?.resolve(compiled.program.getProject());
    const { body } = (declaration ?? {}) as { body?: Node };
    return body && isBlock(body) ? body.statements.findLast(isReturnStatement)?.expression : body;
  }
  const symbol =
    node.kind === SyntaxKind.ShorthandPropertyAssignment
      ? checker.getShorthandAssignmentValueSymbol(node)
      : checker.getSymbolAtLocation(node);
  const declaration = symbol && compiled.declarationOf(targetOf(checker, symbol));
  return declaration && isVariableDeclaration(declaration) ? declaration.initializer : undefined;
}

function descendantsOf(root: Node): Node[] {
  const nodes = [root];
  for (const node of nodes) node.forEachChild((child) => void nodes.push(child));
  return nodes;
}
