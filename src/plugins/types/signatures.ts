// The schemas of what a function takes and gives: as a handler, or with the list of arguments of an adopted worker.
import { isParameterDeclaration, type Node } from 'typescript/ast';
import { ElementFlags, ObjectFlags, type Signature, type Type, TypeFlags } from 'typescript/sync';
import type { JsonObject } from '../../common/json.ts';
import { type Problem, Refusal } from '../../common/problem.ts';
import type { Role } from '../../schema/contract.ts';
import { AUTHOR_TYPES, type Compilation } from './compiler.ts';
import type { Member } from './functions.ts';
import { lostFieldOf } from './inferred.ts';
import { mayBeUndefined, membersOf } from './scalars.ts';
import { SchemaWriter, type Slot, TooLarge } from './schema-writer.ts';
import { targetOf, typeNodeOf } from './written.ts';

/** No fields, so that optional ones can be added later. */
const NOTHING = { type: 'object', properties: {} };

interface Parameter extends Slot {
  readonly isOptional: boolean;
}

interface Parameters {
  readonly fixed: readonly Parameter[];
  /** Each further argument. */
  readonly rest?: Slot;
}

/** One function with all its overloads. A schema is undefined where the types say nothing. */
export class TypedFunction {
  readonly #compiled: Compilation;
  readonly #member: Member;
  readonly #signatures: readonly Signature[];
  readonly #isAdopted: boolean;

  constructor(compiled: Compilation, member: Member, isAdopted: boolean) {
    this.#compiled = compiled;
    this.#member = member;
    this.#signatures = member.type.getNonNullableType().getCallSignatures();
    this.#isAdopted = isAdopted;
  }

  schemaOf(role: Role): JsonObject | undefined {
    const writer = new SchemaWriter(this.#compiled, role, this.#isAdopted);
    try {
      const root =
        role === 'output' ? this.#result(writer) : this.#isAdopted ? this.#list(writer) : this.#input(writer);
      if (writer.problems.length > 0) throw new Refusal(writer.problems);
      return root && writer.finish(root);
    } catch (error) {
      if (error instanceof TooLarge && this.#isAdopted) return undefined;
      throw error;
    }
  }

  #input(writer: SchemaWriter): JsonObject | undefined {
    const lists = this.#signatures.map((signature) => this.#parametersOf(signature));
    writer.problems.push(...lists.flatMap((list) => this.#misplaced(list)));
    if (writer.problems.length > 0) return undefined;
    const slots = lists
      .flatMap(({ fixed: [first], rest }) => first ?? rest ?? [])
      .filter(({ type }) => !isNothing(type));
    if (slots.some(({ type }) => saysNothing(type))) return undefined;
    return slots.length === 0 ? NOTHING : anyOf(slots.map((slot) => writer.writeItem(slot)));
  }

  /** A handler is called with its input and a context, whatever its parameters say. */
  #misplaced({ fixed: [first, second, third] }: Parameters): Problem[] {
    const { checker } = this.#compiled;
    const module = checker.getSymbolOfSourceFile(AUTHOR_TYPES)!;
    const context = checker.getDeclaredTypeOfSymbol(
      targetOf(checker, checker.getMemberInModuleExports(module, 'Context')!),
    );
    const names = new Set(context.getProperties().map(({ name }) => name));
    const isOther = (type: Type): boolean => {
      const properties = type.getApparentProperties();
      return properties.length > 0 && !properties.some(({ name }) => names.has(name));
    };
    const { name } = this.#member;
    if (first && first.type.getSymbol() === context.getSymbol()) {
      const remedy = `Write ${name}(_input: void, ctx: Context).`;
      return [{ ...first.at, message: `${name} takes the context first, where a handler gets its input`, remedy }];
    }
    const extra = second && isOther(second.type.getNonNullableType()) ? second : third?.isOptional === false && third;
    if (!extra) return [];
    const message = `${name} has more than one parameter for its input, and a handler is called with (input, ctx)`;
    const remedy =
      'Put them in one object. If the function is no activity, do not export it, or mark it /** @internal */.';
    return [{ ...extra.at, message, remedy }];
  }

  #list(writer: SchemaWriter): JsonObject | undefined {
    const lists = this.#signatures.map((signature) => this.#parametersOf(signature));
    const schemaOf = (slots: readonly Slot[]): JsonObject =>
      slots.some(({ type }) => saysNothing(type) || isNothing(type))
        ? {}
        : anyOf(slots.map((slot) => writer.write(slot)));
    const length = Math.max(...lists.map(({ fixed }) => fixed.length));
    const rests = lists.flatMap(({ rest }) => rest ?? []);
    const needed = lists.map(({ fixed }) => fixed.findLastIndex(({ isOptional }) => !isOptional) + 1);
    return {
      type: 'array',
      prefixItems: Array.from({ length }, (_, at) =>
        schemaOf(lists.flatMap(({ fixed, rest }) => fixed[at] ?? rest ?? [])),
      ),
      minItems: Math.min(...needed),
      ...(rests.length > 0 && { items: schemaOf(rests) }),
    };
  }

  #result(writer: SchemaWriter): JsonObject | undefined {
    const { name, at } = this.#member;
    const slots: Slot[] = [];
    for (const signature of this.#signatures) {
      const declaration = this.#declarationOf(signature);
      const node = typeNodeOf(declaration);
      // Nothing checks that JavaScript keeps to the type that is inferred for it.
      if (!node && isJavaScript(declaration)) return undefined;
      const returned = signature.getReturnType();
      const type = this.#compiled.checker.getAwaitedType(returned) ?? returned;
      if (saysNothing(type)) return undefined;
      if (node && !this.#isAdopted && isEmptyLiteral(type)) continue;
      const lost = lostFieldOf(this.#compiled, this.#member.symbol, type);
      if (lost && this.#isAdopted) return undefined;
      if (lost) {
        const message = `${name} can return the field ${lost.field}, which its inferred type lacks, so it would be dropped`;
        const remedy = `Write the return type of ${name}: a union of the shapes, or the smaller one to drop the field.`;
        writer.problems.push({ ...lost.at, message, remedy });
      }
      if (!isNothing(type)) slots.push({ type, node, path: `${name}'s result`, at: this.#compiled.locate(node) ?? at });
    }
    if (slots.length === 0) return this.#isAdopted ? undefined : NOTHING;
    return anyOf(slots.map((slot) => writer.writeItem(slot)));
  }

  #parametersOf(signature: Signature): Parameters {
    const { checker } = this.#compiled;
    const fixed = signature.getParameters().map((symbol, index): Parameter => {
      const declaration = this.#compiled.declarationOf(symbol);
      const written = declaration && isParameterDeclaration(declaration) ? declaration : undefined;
      const node = typeNodeOf(written);
      const isLast = index === signature.parameters.length - 1;
      // Unlike the symbol's own type, this has `undefined` in it when the parameter has an initializer.
      const type =
        isLast && signature.hasRestParameter
          ? checker.getTypeOfSymbol(symbol)
          : checker.getParameterType(signature, index);
      const isGuessed = !node && written && (isJavaScript(written) || isFromPattern(type.getNonNullableType()));
      const isOptional = Boolean(written?.questionToken ?? written?.initializer) || mayBeUndefined(type);
      return {
        type: isGuessed ? checker.getAnyType() : type,
        path: `${this.#member.name}'s input`,
        at: this.#compiled.locate(declaration) ?? this.#member.at,
        node,
        symbol,
        isOptional: isOptional || (!node && isJavaScript(written)),
      };
    });
    const last = signature.hasRestParameter ? fixed.pop() : undefined;
    if (!last) return { fixed };
    const { path, at, type: list } = last;
    if (!list.isTupleType())
      return { fixed, rest: { path, at, type: list.getNumberIndexType() ?? checker.getAnyType() } };
    const { elementFlags, fixedLength } = list.getTarget();
    const items = elementFlags.map((flags, index) => {
      return { path, at, type: checker.getTypeArguments(list)[index]!, isOptional: !(flags & ElementFlags.Required) };
    });
    const [rest, after] = items.slice(fixedLength);
    return {
      fixed: [...fixed, ...items.slice(0, fixedLength)],
      rest: after ? { path, at, type: checker.getAnyType() } : rest,
    };
  }

  #declarationOf(signature: Signature): Node | undefined {
    return signature.declaration?.resolve(this.#compiled.program.getProject());
  }
}

function anyOf(schemas: readonly JsonObject[]): JsonObject {
  return schemas.length === 1 ? schemas[0]! : { anyOf: schemas };
}

function isNothing(type: Type): boolean {
  return membersOf(type).every(({ flags }) => flags & (TypeFlags.VoidLike | TypeFlags.Never));
}

/** To the compiler `{}` is any value. Whoever writes it as a whole result means one with no fields. */
function isEmptyLiteral(type: Type): boolean {
  const isLiteral = type.isObjectType() && (type.objectFlags & ObjectFlags.Anonymous) !== 0;
  return isLiteral && type.getProperties().length + type.getIndexInfos().length + type.getCallSignatures().length === 0;
}

function saysNothing(type: Type): boolean {
  return (type.flags & TypeFlags.AnyOrUnknown) !== 0 && !type.isErrorType();
}

/** The compiler makes up a type for `({ name, ...rest })`, which lacks what the pattern does not name. */
function isFromPattern(type: Type): boolean {
  return type.isObjectType() && (type.objectFlags & ObjectFlags.Anonymous) !== 0 && !type.getSymbol();
}

function isJavaScript(node: Node | undefined): boolean {
  return /\.[cm]?jsx?$/.test(node?.getSourceFile().fileName ?? '');
}
