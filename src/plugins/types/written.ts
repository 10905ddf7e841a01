// What the compiler's types leave out, and only the code as it was written can tell. The type of `to: Email[]` is a list
// of strings, with no trace of the alias `Email` or of its comment.
import {
  isArrayTypeNode,
  isClassDeclaration,
  isComputedPropertyName,
  isExpressionWithTypeArguments,
  isIndexedAccessTypeNode,
  isInterfaceDeclaration,
  isLiteralTypeNode,
  isMappedTypeNode,
  isObjectLiteralExpression,
  isParenthesizedTypeNode,
  isPropertyAssignment,
  isSpreadAssignment,
  isTupleTypeNode,
  isTypeAliasDeclaration,
  isTypeOperatorNode,
  isTypeReferenceNode,
  isUnionTypeNode,
  type Node,
  SyntaxKind,
} from 'typescript/ast';
import { type Checker, type Symbol, SymbolFlags, type Type, TypeFlags } from 'typescript/sync';
import type { Compilation } from './compiler.ts';
import { membersOf } from './scalars.ts';

/** Their one argument describes the same value as they do. */
export const WRAPPERS = ['Promise', 'PromiseLike', 'Awaited', 'Readonly', 'NonNullable'];

export interface Written {
  /** The aliases that the type was named by, or the properties, as in `User['id']`. The outermost is first. */
  readonly aliases: readonly Symbol[];
  /** What the last of them stands for. */
  readonly node: Node | undefined;
}

export function typeNodeOf(declaration: Node | undefined): Node | undefined {
  return (declaration as { type?: Node } | undefined)?.type;
}

/** The symbol behind an import or a re-export. */
export function targetOf(checker: Checker, symbol: Symbol): Symbol {
  return symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
}

/** Follows a type as written through aliases, promises, `| null` and `| undefined`. */
export function followAliases(compiled: Compilation, start: Node | undefined): Written {
  const aliases: Symbol[] = [];
  const inner = (node: Node): Node | undefined => {
    if (isParenthesizedTypeNode(node)) return node.type;
    if (isTypeOperatorNode(node)) return node.operator === SyntaxKind.ReadonlyKeyword ? node.type : undefined;
    if (isUnionTypeNode(node)) {
      const members = node.types.filter((member) => !isNullish(member));
      return members.length === 1 ? members[0] : undefined;
    }
    if (isIndexedAccessTypeNode(node)) {
      const key = compiled.checker.getTypeAtLocation(node.indexType);
      const holder = compiled.checker.getTypeAtLocation(node.objectType);
      const property = key.isStringLiteralType() ? holder.getProperty(key.value) : undefined;
      if (!property || aliases.includes(property)) return undefined;
      aliases.push(property);
      return typeNodeOf(compiled.declarationOf(property));
    }
    if (!isTypeReferenceNode(node)) return undefined;
    if (WRAPPERS.includes(node.typeName.getText())) return node.typeArguments?.[0];
    const named = compiled.checker.getSymbolAtLocation(node.typeName);
    const symbol = named && targetOf(compiled.checker, named);
    if (!symbol || !(symbol.flags & SymbolFlags.TypeAlias) || aliases.includes(symbol)) return undefined;
    if (compiled.isBuiltIn(symbol)) return undefined;
    aliases.push(symbol);
    // A constant may have the same name.
    const declarations = symbol.declarations.map((handle) => handle.resolve(compiled.program.getProject()));
    return typeNodeOf(declarations.find((each) => each && isTypeAliasDeclaration(each)));
  };
  let node = start;
  for (let next = node; next; next = inner(next)) node = next;
  return { aliases, node };
}

export function isNullish(node: Node): boolean {
  return (
    node.kind === SyntaxKind.UndefinedKeyword ||
    (isLiteralTypeNode(node) && node.literal.kind === SyntaxKind.NullKeyword)
  );
}

/** The type of a list's items, of a tuple's item at `index`, or of a record's values. */
export function itemNodeOf(node: Node | undefined, index = 0): Node | undefined {
  if (!node) return undefined;
  if (isArrayTypeNode(node)) return node.elementType;
  if (isTupleTypeNode(node)) {
    const isPlain = !node.elements.some((element) => element.getText().startsWith('...'));
    const element = isPlain ? node.elements[index] : undefined;
    return element?.kind === SyntaxKind.NamedTupleMember || element?.kind === SyntaxKind.OptionalType
      ? typeNodeOf(element)
      : element;
  }
  const isContainer = isTypeReferenceNode(node) && /^(?:(?:Readonly)?Array|Record)$/.test(node.typeName.getText());
  return isContainer ? node.typeArguments?.at(-1) : undefined;
}

/** An object type, and those that it takes its properties from: its bases, the members of an intersection, a `Partial`'s argument. */
export function originsOf(type: Type): Type[] {
  const origins = new Set([type]);
  for (const each of origins) {
    const declared = each.isTypeReference() ? each.getTarget() : each;
    const inner = [
      ...(each.isIntersectionType() ? each.getTypes() : []),
      ...(each.isMappedType() || each.isIntersectionType() ? each.getAliasTypeArguments() : []),
      ...(declared.isClassOrInterface() ? (declared.getBaseTypes() ?? []) : []),
    ];
    for (const origin of inner) if (origin.isObjectType() || origin.isIntersectionType()) origins.add(origin);
  }
  return [...origins];
}

/** The types of the values that a literal has under keys which its own type has lost, as `{ id, ...record }` does. */
export function spreadValuesOf(compiled: Compilation, type: Type): Type[] {
  const { checker } = compiled;
  const values = new Set<Type>();
  const reached = new Set(type.getIndexInfos().length === 0 ? [type] : []);
  for (const each of reached) {
    for (const { valueType } of each.getIndexInfos()) values.add(valueType);
    const literal = compiled.declarationOf(each.getSymbol());
    for (const member of literal && isObjectLiteralExpression(literal) ? literal.properties : []) {
      if (isSpreadAssignment(member)) {
        const parts = membersOf(checker.getTypeAtLocation(member.expression));
        for (const part of parts) if (!(part.flags & TypeFlags.Primitive)) reached.add(part);
      } else if (isPropertyAssignment(member) && isComputedPropertyName(member.name)) {
        const key = checker.getTypeAtLocation(member.name.expression);
        if (!(key.flags & TypeFlags.Unit))
          values.add(
            checker.getWidenedType(checker.getBaseTypeOfLiteralType(checker.getTypeAtLocation(member.initializer))),
          );
      }
    }
  }
  return [...values];
}

/** The compiler passes over a base that it cannot find, and so over all of its properties. */
export function unresolvedBaseOf(compiled: Compilation, type: Type): Node | undefined {
  const symbol = type.getSymbol();
  if (!symbol || !(symbol.flags & (SymbolFlags.Interface | SymbolFlags.Class)) || compiled.isBuiltIn(symbol))
    return undefined;
  return symbol.declarations
    .map((handle) => handle.resolve(compiled.program.getProject()))
    .flatMap((node) =>
      node && (isInterfaceDeclaration(node) || isClassDeclaration(node)) ? [...(node.heritageClauses ?? [])] : [],
    )
    .flatMap((clause): Node[] => (clause.token === SyntaxKind.ExtendsKeyword ? [...clause.types] : []))
    .find((base) => compiled.checker.getTypeAtLocation(base).isErrorType());
}

/** Whether a type is mapped from one with `?`, as `Omit<Partial<T>, K>` is. One that has lost its name may be. */
export function mayBePatch(compiled: Compilation, type: Type): boolean {
  if (!type.isMappedType()) return false;
  const alias = type.getAliasSymbol();
  if (!alias) return true;
  const declarationsOf = (symbol: Symbol | undefined): (Node | undefined)[] =>
    symbol?.declarations.map((handle) => handle.resolve(compiled.program.getProject())) ?? [];
  const reached = new Set(declarationsOf(alias));
  for (const node of reached) {
    if (!node || node.kind === SyntaxKind.PropertySignature) continue;
    if (isMappedTypeNode(node) && node.questionToken && node.questionToken.kind !== SyntaxKind.MinusToken) return true;
    node.forEachChild((child) => void reached.add(child));
    const name = isTypeReferenceNode(node)
      ? node.typeName
      : isExpressionWithTypeArguments(node)
        ? node.expression
        : undefined;
    const named = name && compiled.checker.getSymbolAtLocation(name);
    for (const declaration of declarationsOf(named && targetOf(compiled.checker, named))) reached.add(declaration);
  }
  return false;
}
