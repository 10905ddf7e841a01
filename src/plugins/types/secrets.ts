// Finds the secret marks that a type has lost on its way from where the author wrote them. To miss one would leak, so a
// mark that cannot be put on just its part goes on the whole.
import {
  isCallExpression,
  isClassDeclaration,
  isExpressionWithTypeArguments,
  isIdentifier,
  isInterfaceDeclaration,
  isIntersectionTypeNode,
  isMappedTypeNode,
  isObjectLiteralExpression,
  isParenthesizedTypeNode,
  isPropertyAccessExpression,
  isPropertyAssignment,
  isShorthandPropertyAssignment,
  isTupleTypeNode,
  isTypeAliasDeclaration,
  isTypeOperatorNode,
  isTypeQueryNode,
  isTypeReferenceNode,
  isUnionTypeNode,
  isVariableDeclaration,
  type Node,
  SyntaxKind,
} from 'typescript/ast';
import { CheckFlags, type Symbol, type Type } from 'typescript/sync';
import { remember } from '../../common/memo.ts';
import type { Compilation } from './compiler.ts';
import { commentOn } from './jsdoc.ts';
import { isNullish, itemNodeOf, targetOf, WRAPPERS } from './written.ts';

const LIBRARY_MARK = /^(?:(['"])x-secret\1|writeOnly)$/;

export class SecretMarks {
  readonly #compiled: Compilation;
  readonly #symbols = new Map<Node, Symbol | undefined>();
  readonly #marked = new Map<Symbol, boolean>();

  constructor(compiled: Compilation) {
    this.#compiled = compiled;
  }

  /** What a type names in places that `followAliases` does not reach, as `Page<Token>` and `Partial<Card>` do. */
  enclosedIn(start: Node | undefined): Symbol[] {
    const symbols = new Set<Symbol | undefined>();
    const reached = new Set([start]);
    const enclosed = new Set<Node>();
    const reach = (nodes: Iterable<Node | undefined>, isEnclosed: boolean): void => {
      for (const node of nodes) {
        reached.add(node);
        if (node && isEnclosed) enclosed.add(node);
      }
    };
    for (const node of reached) {
      if (!node) continue;
      const isEnclosed = enclosed.has(node);
      if (isUnionTypeNode(node) || isIntersectionTypeNode(node))
        reach(node.types, isEnclosed || node.types.filter((member) => !isNullish(member)).length > 1);
      else if (isParenthesizedTypeNode(node) || isTypeOperatorNode(node)) reach([node.type], isEnclosed);
      else if (isMappedTypeNode(node)) reach([node.type], true);
      else if (isExpressionWithTypeArguments(node)) reach(node.typeArguments ?? [], true);
      else if (isTupleTypeNode(node)) reach(isEnclosed ? node.elements.map((_, at) => itemNodeOf(node, at)) : [], true);
      // To the compiler, a record of tokens is the same type as any other record of strings.
      else if (itemNodeOf(node)) reach(isEnclosed || /^Record\b/.test(node.getText()) ? [itemNodeOf(node)] : [], true);
      else if (isTypeQueryNode(node) && isEnclosed) symbols.add(this.#symbolAt(node.exprName));
      else if (isTypeReferenceNode(node)) {
        const symbol = this.#symbolAt(node.typeName);
        if (isEnclosed) symbols.add(symbol);
        const declaration = this.#compiled.declarationOf(symbol);
        reach(node.typeArguments ?? [], isEnclosed || !WRAPPERS.includes(node.typeName.getText()));
        if (declaration && isTypeAliasDeclaration(declaration)) reach([declaration.type], isEnclosed);
      }
    }
    return [...symbols].filter((symbol) => symbol !== undefined);
  }

  /** Whether a property was declared in a secret type other than `holder`, or in a library's schema with the mark. */
  isFromSecret(property: Symbol, holder?: Type): boolean {
    const declaration = this.#compiled.declarationOf(property);
    if (!declaration) return false;
    if (isPropertyAssignment(declaration) || isShorthandPropertyAssignment(declaration)) {
      const isInferred = (property.checkFlags & CheckFlags.Mapped) !== 0;
      return isInferred && [declaration, callsAround(declaration.parent)].some((node) => this.#isMarkedSchema(node));
    }
    let owner: Node | undefined = declaration.parent;
    while (owner && !isNamedType(owner)) owner = owner.parent;
    const symbol = this.#symbolAt((owner as { name?: Node } | undefined)?.name);
    return symbol !== holder?.getSymbol() && symbol !== holder?.getAliasSymbol() && this.isMarked(symbol);
  }

  /** The bases of a type that are given a secret one, as in `extends Box<Token>`. */
  secretBasesOf(type: Type): Type[] {
    const declaration = this.#compiled.declarationOf(type.getSymbol());
    if (!declaration || !(isInterfaceDeclaration(declaration) || isClassDeclaration(declaration))) return [];
    const bases = [...(declaration.heritageClauses ?? [])].flatMap(({ types }) => [...types]);
    return bases
      .filter((base) => this.enclosedIn(base).some((symbol) => this.isMarked(symbol)))
      .map((base) => this.#compiled.checker.getTypeAtLocation(base));
  }

  /** Whether its own comment says so, or its code if it is a library's schema. */
  isMarked(symbol: Symbol | undefined): boolean {
    if (!symbol) return false;
    return remember(this.#marked, symbol, () => {
      const declaration = this.#compiled.declarationOf(symbol);
      if (declaration && isVariableDeclaration(declaration) && this.#isMarkedSchema(declaration)) return true;
      const tags = declaration ? commentOn(this.#compiled.checker, symbol, declaration).tags : [];
      return tags.some(({ name }) => name === 'secret');
    });
  }

  /** Whether the code of a library's schema gives the mark to the schema itself, and not just to one of its fields. */
  #isMarkedSchema(code: Node): boolean {
    const reached = new Set<Node | undefined>([code]);
    for (const node of reached) {
      if (!node) continue;
      if (isObjectLiteralExpression(node)) {
        if (node.properties.some(isLibraryMark)) return true;
      } else if (isPropertyAssignment(node) || isVariableDeclaration(node)) reached.add(node.initializer);
      else if (isShorthandPropertyAssignment(node))
        reached.add(this.#variableOf(this.#compiled.checker.getShorthandAssignmentValueSymbol(node)));
      else if (isIdentifier(node)) reached.add(this.#variableOf(this.#symbolAt(node)));
      else if (isPropertyAccessExpression(node) && isCallExpression(node.parent) && node.parent.expression === node)
        reached.add(node.expression);
      else node.forEachChild((child) => void reached.add(child));
    }
    return false;
  }

  #variableOf(symbol: Symbol | undefined): Node | undefined {
    const target = symbol && targetOf(this.#compiled.checker, symbol);
    const isModule = target?.valueDeclaration?.kind === SyntaxKind.SourceFile;
    const declaration = isModule ? undefined : this.#compiled.declarationOf(target);
    return declaration && isVariableDeclaration(declaration) ? declaration : undefined;
  }

  #symbolAt(name: Node | undefined): Symbol | undefined {
    if (!name) return undefined;
    return remember(this.#symbols, name, () => {
      const named = this.#compiled.checker.getSymbolAtLocation(name);
      return named && targetOf(this.#compiled.checker, named);
    });
  }
}

function isNamedType(node: Node): boolean {
  return isInterfaceDeclaration(node) || isClassDeclaration(node) || isTypeAliasDeclaration(node);
}

/** The whole of `z.object({ … }).strict().meta({ … })`, for the literal in it. */
function callsAround(literal: Node): Node {
  let node = literal;
  while (isCallExpression(node.parent) || isPropertyAccessExpression(node.parent)) node = node.parent;
  return node;
}

function isLibraryMark(node: Node): boolean {
  return (
    isPropertyAssignment(node) &&
    node.initializer.kind === SyntaxKind.TrueKeyword &&
    LIBRARY_MARK.test(node.name.getText())
  );
}
