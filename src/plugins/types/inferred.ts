// Finds where an inferred result has lost fields. Where two shapes meet, as in `full ? admin : user`, the compiler keeps
// only the smaller if the larger extends it, and a contract of that type would drop the rest from every answer.
import { type CallExpression, type Node, SyntaxKind } from 'typescript/ast';
import { type Symbol, SymbolFlags, type Type, TypeFlags } from 'typescript/sync';
import { lazy, remember } from '../../common/memo.ts';
import type { Location } from '../../common/problem.ts';
import type { Compilation } from './compiler.ts';
import { membersOf } from './scalars.ts';
import { spreadValuesOf, targetOf, typeNodeOf } from './written.ts';

/** A generic type can expand without end. */
const MAX_TYPES = 5000;
const MAX_DEPTH = 32;

const ANY_KEY = '[key]';

const FUNCTIONS = new Set([
  SyntaxKind.FunctionDeclaration,
  SyntaxKind.FunctionExpression,
  SyntaxKind.ArrowFunction,
  SyntaxKind.MethodDeclaration,
  SyntaxKind.GetAccessor,
]);
const CHOICES = new Set([SyntaxKind.QuestionQuestionToken, SyntaxKind.BarBarToken]);
const ASSIGNMENTS = new Set([
  SyntaxKind.EqualsToken,
  SyntaxKind.QuestionQuestionEqualsToken,
  SyntaxKind.BarBarEqualsToken,
  SyntaxKind.AmpersandAmpersandEqualsToken,
]);
const ACCESSES = new Set([
  SyntaxKind.PropertyAccessExpression,
  SyntaxKind.ElementAccessExpression,
  SyntaxKind.NonNullExpression,
]);
const ADDERS = /^(?:push|unshift|splice|fill|set|add)$/;

/** The members, of any kind of node, that hold an expression. */
type Parts = Partial<
  Record<
    'body' | 'expression' | 'initializer' | 'name' | 'left' | 'right' | 'operatorToken' | 'whenTrue' | 'whenFalse',
    Node
  > &
    Record<'elements' | 'properties' | 'parameters' | 'typeParameters', readonly Node[]>
>;

/** A value that is put in `place`. With a `call`, it is that method's argument, or with `isPart` its fields are copied. */
interface Store {
  readonly value: Node;
  readonly place: Node;
  readonly call?: CallExpression;
  readonly isPart?: boolean;
}

interface Merge {
  readonly operand: Node;
  readonly type: Type;
  readonly merged: Type;
  /** The operand only adds its fields to the merged value, or is put in it under `key`. */
  readonly isPart?: boolean;
  readonly key?: string;
}

interface Loss {
  readonly field: string;
  /** The object type that was kept, and lacks the field. */
  readonly kept: Type;
}

/** The first field that a function can return and that `result`, its inferred type, has lost. */
export function lostFieldOf(
  compiled: Compilation,
  symbol: Symbol,
  result: Type,
): { field: string; at: Location } | undefined {
  const { checker } = compiled;
  const shown = lazy(() => propertiesIn(compiled, result));
  const reached = new Set([compiled.declarationOf(targetOf(checker, symbol))]);
  for (const node of reached) {
    const at = compiled.locate(node);
    if (!node || !at) continue;
    for (const { operand, type, merged, key, isPart } of mergesAt(compiled, node)) {
      const loss = key === undefined ? lossOf(compiled, type, merged, isPart) : lossOfKey(key, merged);
      // A value of which only a part is returned, as in `{ address: (a ?? b).address }`, loses nothing.
      if (loss?.kept.getProperties().some((property) => shown().has(compiled.declarationOf(property))))
        return { field: loss.field, at: compiled.locate(operand) ?? at };
    }
    for (const source of sourcesOf(compiled, node)) reached.add(source);
  }
  return undefined;
}

/** The expressions and declarations that a node's type is inferred from. A written type has none. */
function sourcesOf(compiled: Compilation, node: Node): readonly (Node | undefined)[] {
  const { checker } = compiled;
  const parts = node as Parts;
  const declared = (symbol: Symbol | undefined): Node | undefined =>
    compiled.declarationOf(symbol && targetOf(checker, symbol));
  if (typeNodeOf(node) && !keepsType(node)) return [];
  if (FUNCTIONS.has(node.kind)) return returnsOf(node);
  switch (node.kind) {
    case SyntaxKind.Identifier:
      return isScalar(checker.getTypeAtLocation(node)) ? [] : [declared(checker.getSymbolAtLocation(node))];
    case SyntaxKind.PropertyAccessExpression:
    case SyntaxKind.ElementAccessExpression:
      return isScalar(checker.getTypeAtLocation(node)) ? [] : [parts.expression, parts.name];
    case SyntaxKind.ShorthandPropertyAssignment:
      return [declared(checker.getShorthandAssignmentValueSymbol(node))];
    case SyntaxKind.VariableDeclaration:
      return [
        parts.initializer ?? (node.parent.parent as Parts).expression,
        ...storesIn(compiled, node).map(({ value }) => value),
      ];
    case SyntaxKind.BindingElement:
      return [parts.initializer, node.parent.parent];
    case SyntaxKind.ConditionalExpression:
      return [parts.whenTrue, parts.whenFalse];
    case SyntaxKind.BinaryExpression:
      return CHOICES.has(parts.operatorToken!.kind) ? [parts.left, parts.right] : [parts.right];
    case SyntaxKind.CallExpression:
      return sourcesOfCall(compiled, node as CallExpression);
    case SyntaxKind.NewExpression:
      return (node as CallExpression).typeArguments ? [] : ((node as CallExpression).arguments ?? []);
    default:
      return parts.elements ?? parts.properties ?? [parts.initializer ?? parts.expression];
  }
}

function keepsType(node: Node): boolean {
  return node.kind === SyntaxKind.SatisfiesExpression || typeNodeOf(node)!.getText() === 'const';
}

/** Arguments count only for a generic, such as `map` or `Promise.resolve`. */
function sourcesOfCall({ checker, program }: Compilation, call: CallExpression): readonly (Node | undefined)[] {
  const signature = checker.getResolvedSignature(call);
  const declaration = signature.declaration?.resolve(program.getProject());
  const written = typeNodeOf(declaration);
  const returned = signature.getReturnType();
  if (call.typeArguments || isScalar(returned.getNumberIndexType() ?? returned)) return [];
  const isGeneric = written ? checker.getTypeAtLocation(written) !== returned : (declaration as Parts)?.typeParameters;
  return isGeneric ? [declaration, call.expression, ...call.arguments] : [declaration];
}

/** What is later assigned to a variable or to a part of it, or added to a list in it. */
function storesIn({ checker }: Compilation, declaration: Node): Store[] {
  const { name } = declaration as Parts;
  if (name?.kind !== SyntaxKind.Identifier) return [];
  const symbol = checker.getSymbolAtLocation(name);
  const isInIt = (node: Node | undefined): boolean =>
    node?.kind === SyntaxKind.Identifier
      ? node.getText() === name.getText() && checker.getSymbolAtLocation(node) === symbol
      : node !== undefined && ACCESSES.has(node.kind) && isInIt((node as Parts).expression);
  const stores: Store[] = [];
  const visit = (node: Node): void => {
    const { left, right, operatorToken, expression } = node as Parts;
    if (operatorToken && ASSIGNMENTS.has(operatorToken.kind) && isInIt(left))
      stores.push({ value: right!, place: left! });
    if (node.kind === SyntaxKind.CallExpression) {
      const call = node as CallExpression;
      const { name: method, expression: holder } = expression as Parts;
      const [target, ...parts] = call.arguments;
      if (ADDERS.test(method?.getText() ?? '') && isInIt(holder))
        stores.push(...call.arguments.map((value) => ({ value, place: holder!, call })));
      if (method?.getText() === 'assign' && holder?.getText() === 'Object' && isInIt(target))
        stores.push(...parts.map((value) => ({ value, place: target!, isPart: true })));
    }
    node.forEachChild(visit);
  };
  visit(declaration.parent.parent.parent);
  return stores;
}

function returnsOf(node: Node): Node[] {
  const { body } = node as Parts;
  if (body?.kind !== SyntaxKind.Block) return body ? [body] : [];
  const returned: Node[] = [];
  const visit = (inner: Node): void => {
    const { expression } = inner as Parts;
    if (inner.kind === SyntaxKind.ReturnStatement && expression) returned.push(expression);
    else if (!FUNCTIONS.has(inner.kind)) inner.forEachChild(visit);
  };
  visit(body);
  return returned;
}

/** The values that meet at a node, each with the type that the compiler gives them together. */
function mergesAt(compiled: Compilation, node: Node): Merge[] {
  const { checker } = compiled;
  const { whenTrue, whenFalse, left, right, operatorToken, elements = [] } = node as Parts;
  const meet = (operands: readonly Node[], merge: () => Type | undefined): Merge[] => {
    const merged = operands.length > 1 ? merge() : undefined;
    return merged ? operands.map((operand) => ({ operand, type: checker.getTypeAtLocation(operand), merged })) : [];
  };
  const own = (): Type => checker.getTypeAtLocation(node);
  if (FUNCTIONS.has(node.kind) && !typeNodeOf(node))
    return meet(returnsOf(node), () => checker.getSignatureFromDeclaration(node).getReturnType());
  if (node.kind === SyntaxKind.Identifier) return mergesInVariable(compiled, checker.getSymbolAtLocation(node), own);
  if (node.kind === SyntaxKind.ShorthandPropertyAssignment)
    return mergesInVariable(compiled, checker.getShorthandAssignmentValueSymbol(node), own);
  if (node.kind === SyntaxKind.CallExpression) return mergesInCall(compiled, node as CallExpression);
  if (node.kind === SyntaxKind.ConditionalExpression) return meet([whenTrue!, whenFalse!], own);
  if (operatorToken && CHOICES.has(operatorToken.kind)) return meet([left!, right!], own);
  return node.kind === SyntaxKind.ArrayLiteralExpression ? meet(elements, () => own().getNumberIndexType()) : [];
}

/** `read` gives the variable's type where it is read. If it starts empty, only that has all that it was given. */
function mergesInVariable(compiled: Compilation, symbol: Symbol | undefined, read: () => Type): Merge[] {
  const { checker } = compiled;
  const variable = compiled.declarationOf(symbol);
  if (variable?.kind !== SyntaxKind.VariableDeclaration || typeNodeOf(variable)) return [];
  const startsEmpty = /^\[\s*\]$/.test((variable as Parts).initializer?.getText() ?? '');
  return storesIn(compiled, variable).flatMap(({ value: operand, place, call, isPart }): Merge[] => {
    const isWhole = place.kind === SyntaxKind.Identifier;
    const into = (merged: Type | undefined, key?: string): Merge[] =>
      merged ? [{ operand, type: checker.getTypeAtLocation(operand), merged, isPart, key }] : [];
    if (startsEmpty) return into(call || !isWhole ? read().getNumberIndexType() : read());
    if (call)
      return into(
        checker.getParameterType(checker.getResolvedSignature(call), call.arguments.indexOf(operand as never)),
      );
    if (isWhole) return into(read());
    const held = checker.getTypeAtLocation(place);
    if (isPart || !(held.flags & TypeFlags.Any)) return into(held);
    // Where type errors go unchecked, a key is set that the holder's type lacks.
    const { expression: holder, name } = place as Parts;
    return into(checker.getTypeAtLocation(holder!), name?.getText() ?? ANY_KEY);
  });
}

/** A generic takes each argument as the type that it has settled on, as `users.concat(admins)` does. */
function mergesInCall({ checker, program }: Compilation, call: CallExpression): Merge[] {
  const signature = checker.getResolvedSignature(call);
  const declaration = signature.declaration?.resolve(program.getProject());
  const { parameters = [] } = (declaration ?? {}) as Parts;
  if (call.typeArguments || isScalar(signature.getReturnType())) return [];
  const resultOf = (type: Type): Type => type.getNonNullableType().getCallSignatures()[0]?.getReturnType() ?? type;
  return call.arguments.flatMap((operand, index) => {
    const parameter = parameters[index] ?? parameters.at(-1);
    const settled = signature.getParameters()[Math.min(index, parameters.length - 1)];
    if (!parameter || !settled || checker.getTypeOfSymbol(settled) === checker.getTypeAtLocation(parameter)) return [];
    const merged = resultOf(checker.getParameterType(signature, index));
    return { operand, type: resultOf(checker.getTypeAtLocation(operand)), merged };
  });
}

function lossOfKey(field: string, kept: Type): Loss | undefined {
  return kept.getProperty(field) || kept.getIndexInfos().length > 0 ? undefined : { field, kept };
}

function lossOf(compiled: Compilation, start: Type, merged: Type, isPart = false): Loss | undefined {
  const { checker } = compiled;
  const compared = new Map<Type, Map<Type, Loss | undefined>>();
  const awaited = (type: Type): readonly Type[] => membersOf(checker.getAwaitedType(type) ?? type);
  const otherValuesOf = (type: Type): Type | undefined =>
    type.getIndexInfos()[0]?.valueType ?? spreadValuesOf(compiled, type)[0];

  function between(from: Type, into: Type | undefined, depth: number): Loss | undefined {
    if (!into || from === into || isScalar(from) || depth > MAX_DEPTH || compared.size > MAX_TYPES) return undefined;
    const known = remember(compared, from, () => new Map<Type, Loss | undefined>());
    if (known.has(into)) return known.get(into);
    known.set(into, undefined);
    const shapes = awaited(into);
    for (const type of awaited(from)) {
      if (isScalar(type) || shapes.includes(type)) continue;
      const losses = shapes
        .filter((shape) => checker.isTypeAssignableTo(type, shape))
        .map((shape) => inShape(type, shape, depth + 1));
      if (losses.length > 0 && losses.every(Boolean)) return known.set(into, losses[0]).get(into);
    }
    return undefined;
  }

  function inShape(type: Type, kept: Type, depth: number): Loss | undefined {
    if (checker.isArrayLikeType(type))
      return between(type.getNumberIndexType() ?? type, kept.getNumberIndexType(), depth);
    const others = otherValuesOf(kept);
    for (const property of dataOf(compiled, type)) {
      const value = checker.getTypeOfSymbol(property);
      if (value.flags & (TypeFlags.VoidLike | TypeFlags.Never) || value.getCallSignatures().length > 0) continue;
      const counterpart = kept.getProperty(property.name);
      const into = counterpart ? checker.getTypeOfSymbol(counterpart) : others;
      const loss = into ? between(value, into, depth) : { field: property.name, kept };
      if (loss) return loss;
    }
    const values = otherValuesOf(type);
    return values && (others ? between(values, others, depth) : { field: ANY_KEY, kept });
  }

  return isPart ? inShape(start.getNonNullableType(), merged, 0) : between(start, merged, 0);
}

/** The declarations of the properties at any depth of a type. A spread or a mapped type keeps those of its source. */
function propertiesIn(compiled: Compilation, root: Type): Set<Node | undefined> {
  const { checker } = compiled;
  const declarations = new Set<Node | undefined>();
  const reached = new Set(membersOf(root));
  for (const type of reached) {
    if (isScalar(type) || reached.size > MAX_TYPES) continue;
    const properties = dataOf(compiled, type);
    for (const property of properties) declarations.add(compiled.declarationOf(property));
    const inner = [
      ...properties.map((property) => checker.getTypeOfSymbol(property)),
      ...type.getIndexInfos().map(({ valueType }) => valueType),
    ];
    for (const each of inner.flatMap(membersOf)) reached.add(each);
  }
  return declarations;
}

function dataOf(compiled: Compilation, type: Type): Symbol[] {
  return type
    .getProperties()
    .filter(({ flags, escapedName }) => !(flags & SymbolFlags.Method) && !/^__(?:[@#]|_?brand$)/.test(escapedName))
    .filter((property) => !compiled.isBuiltIn(property));
}

function isScalar(type: Type): boolean {
  return membersOf(type).every((member) =>
    (member.isIntersectionType() ? member.getTypes() : [member]).some(
      ({ flags }) => flags & (TypeFlags.Primitive | TypeFlags.AnyOrUnknown | TypeFlags.Never),
    ),
  );
}
