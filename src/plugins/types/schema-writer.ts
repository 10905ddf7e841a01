// Writes the JSON Schema of a TypeScript type. The compiler has already worked out generics and mapped and conditional
// types, so only scalars, unions, lists and objects are left.
//
// Every object is first a definition that its uses refer to. `finish` then writes in place those that are used once. A
// definition is named after its type alone, so a schema is the same on every machine.
import { ModifierFlags, type Node } from 'typescript/ast';
import {
  CheckFlags,
  type Checker,
  ElementFlags,
  ObjectFlags,
  SignatureKind,
  type Symbol,
  SymbolFlags,
  type TupleTypeReference,
  type Type,
  TypeFlags,
} from 'typescript/sync';
import { type JsonObject, setOwn } from '../../common/json.ts';
import { lazy } from '../../common/memo.ts';
import { type Location, type Problem, Refusal } from '../../common/problem.ts';
import type { Role } from '../../schema/contract.ts';
import { freshName } from '../../schema/keywords.ts';
import type { Compilation } from './compiler.ts';
import { annotate, commentOn, placeOfTag } from './jsdoc.ts';
import { admitsScalar, mayBeUndefined, membersOf, patternOf, scalarSchemaOf, unionOf } from './scalars.ts';
import { SecretMarks } from './secrets.ts';
import {
  followAliases,
  itemNodeOf,
  mayBePatch,
  originsOf,
  spreadValuesOf,
  typeNodeOf,
  unresolvedBaseOf,
} from './written.ts';

const MAX_DEPTH = 64;
const MAX_OBJECTS = 5000;

const BYTES_REMEDY = 'Carry the bytes as a base64 string, or as an Upload.';
const REMEDIES = new Map([
  ['Map', 'Use a Record, or a list of pairs.'],
  ['ReadonlyMap', 'Use a Record, or a list of pairs.'],
  ['Set', 'Use a list.'],
  ['ReadonlySet', 'Use a list.'],
  ['Promise', 'Await it, and give what it resolves to.'],
]);
const PLAIN_DATA = 'Use plain data: strings, numbers, booleans, null, Date, bigint, and lists and objects of them.';

/** A value in a contract: a parameter, a result, a property or an item. */
export interface Slot {
  readonly type: Type;
  /** How the author would name it, such as `Greet's input.address`. */
  readonly path: string;
  /** The nearest place in the author's own code. */
  readonly at: Location;
  /** Its type as it was written. */
  readonly node?: Node;
  /** Holds its comment. */
  readonly symbol?: Symbol;
}

interface Definition {
  readonly name: string;
  readonly uses: JsonObject[];
  schema?: JsonObject;
}

/** Thrown for a type that has no end, or as good as none. */
export class TooLarge extends Refusal {}

/** Writes one schema. For the code of an existing worker, what would be a problem is a schema that admits anything. */
export class SchemaWriter {
  readonly problems: Problem[] = [];
  readonly #compiled: Compilation;
  readonly #checker: Checker;
  readonly #secrets: SecretMarks;
  readonly #role: Role;
  readonly #isAdopted: boolean;
  readonly #definitions = new Map<Type, Definition>();
  /** The lists and unions being written inside the nearest object. Only one that contains itself needs a definition. */
  #open = new Set<Type>();
  #depth = 0;

  constructor(compiled: Compilation, role: Role, isAdopted: boolean) {
    this.#compiled = compiled;
    this.#checker = compiled.checker;
    this.#secrets = new SecretMarks(compiled);
    this.#role = role;
    this.#isAdopted = isAdopted;
  }

  /** The schema of a value that is there: `undefined` is left out of its type. */
  write(slot: Slot): JsonObject {
    if (++this.#depth > MAX_DEPTH || this.#definitions.size > MAX_OBJECTS) {
      const message = `The type of ${slot.path.slice(0, 80)} is too large for a contract, or expands without end`;
      throw new TooLarge([{ ...slot.at, message, remedy: 'Give a part of it the type unknown.' }]);
    }
    const { aliases, node } = followAliases(this.#compiled, slot.node);
    const schema = this.#schemaOf({ ...slot, node });
    const own = slot.type.getAliasSymbol();
    const named = new Set([...(own ? [own] : []), ...aliases.toReversed()]);
    // Another property's default is for that property.
    for (const symbol of named) this.#annotate(schema, symbol, slot, !(symbol.flags & SymbolFlags.Property));
    if (slot.symbol) this.#annotate(schema, slot.symbol, slot, true);
    for (const symbol of this.#secrets.enclosedIn(slot.node)) {
      // For its faults alone: a misspelt mark is refused here too.
      if (!(symbol.flags & SymbolFlags.Variable)) this.#annotate({}, symbol, slot, false);
      if (this.#secrets.isMarked(symbol)) schema['x-secret'] = true;
    }
    const indexed = aliases.filter(({ flags }) => flags & SymbolFlags.Property);
    if (indexed.some((property) => this.#secrets.isFromSecret(property))) schema['x-secret'] = true;
    this.#depth--;
    // A tag on the value itself may be what changes.
    const isOnlyNamed = !slot.symbol || slot.symbol.getJsDocTags(this.#checker).length === 0;
    const definition = isOnlyNamed ? this.#compiled.locate(this.#compiled.declarationOf([...named][0])) : undefined;
    return Object.assign(schema, { 'x-source': { ...slot.at, definition } });
  }

  /** The same where JSON has no way to leave a value out, and has null for `undefined`. */
  writeItem(slot: Slot): JsonObject {
    const schema = this.write(slot);
    const members = membersOf(slot.type);
    if (!mayBeUndefined(slot.type) || members.some(({ flags }) => flags & TypeFlags.Null)) return schema;
    return { anyOf: [schema, { type: 'null' }], ...(!this.#isAdopted && { 'x-undefined': true }) };
  }

  /** Completes the schema whose root is `root`. */
  finish(root: JsonObject): JsonObject {
    const $defs: JsonObject = {};
    const names = new Set<string>();
    const definitions = [...this.#definitions.values()];
    for (const { name: stem, uses, schema } of definitions.filter((each) => each.uses.length > 1)) {
      const name = freshName(stem, names);
      names.add(name);
      setOwn($defs, name, schema);
      for (const use of uses) use.$ref = `#/$defs/${name}`;
    }
    for (const { uses, schema } of definitions.toReversed()) {
      if (uses.length > 1) continue;
      delete uses[0]!.$ref;
      const source = {
        ...((uses[0]!['x-source'] ?? schema?.['x-source']) as object),
        definition: schema?.['x-source'],
      };
      Object.assign(uses[0]!, { ...schema, ...uses[0], 'x-source': source });
    }
    return names.size > 0 ? { ...root, $defs } : root;
  }

  #schemaOf(slot: Slot): JsonObject {
    const { type } = slot;
    if (type.isErrorType()) return this.#unresolved(slot, slot.node);
    if (type.flags & TypeFlags.AnyOrUnknown) return {};
    if (type.flags & TypeFlags.Never || type.flags & TypeFlags.VoidLike) return { not: {} };
    if (type.flags & TypeFlags.NonPrimitive) return { type: ['object', 'array'] };
    if (type.isUnionType()) return this.#mayRecur(slot, () => this.#union(slot));

    // A brand is an object type that is joined to the real one.
    const parts = type.isIntersectionType() ? type.getTypes() : [type];
    const scalar = parts.find(({ flags }) => flags & TypeFlags.Primitive);
    if (scalar && scalar.flags & TypeFlags.ESSymbolLike) return this.#uncarried(slot, 'a symbol');
    if (scalar && scalar.flags & TypeFlags.BigIntLike && this.#isAdopted) return {};
    if (scalar) return scalarSchemaOf(scalar);
    if (parts.some(({ flags }) => flags & TypeFlags.Instantiable)) {
      const bound = this.#checker.getBaseConstraintOfType(type);
      return bound && bound !== type ? this.#schemaOf({ ...slot, type: bound }) : {};
    }
    if (parts.some((part) => this.#builtInName(part) === 'Date'))
      return { type: 'string', format: 'date-time', ...(!this.#isAdopted && { 'x-date': true }) };
    const list = parts.map((part) => this.#listIn(part)).find(Boolean);
    if (list) return this.#mayRecur(slot, () => this.#list({ ...slot, type: list }));
    return this.#structure(slot);
  }

  #union(slot: Slot): JsonObject {
    const members = membersOf(slot.type).filter(({ flags }) => !(flags & TypeFlags.VoidLike));
    const isAlone = members.filter(({ flags }) => !(flags & TypeFlags.Null)).length === 1;
    const schemas = members.map((type) => {
      const member = { ...slot, type, node: isAlone ? slot.node : undefined };
      const schema = this.#schemaOf(member);
      const alias = type.getAliasSymbol();
      if (alias) this.#annotate(schema, alias, member, false);
      return schema;
    });
    return unionOf(schemas);
  }

  /** The list or tuple that a type is, or extends. */
  #listIn(type: Type): Type | undefined {
    const isList = (each: Type): boolean => each.isTupleType() || this.#checker.isArrayType(each);
    if (isList(type)) return type;
    return type.isTypeReference() && this.#checker.isArrayLikeType(type) ? originsOf(type).find(isList) : undefined;
  }

  #list(slot: Slot): JsonObject {
    const type = slot.type as TupleTypeReference;
    const itemAt = (index: number, each: Type): Slot => ({
      type: each,
      path: `${slot.path}[${type.isTupleType() ? index : ''}]`,
      at: slot.at,
      node: itemNodeOf(slot.node, index),
    });
    const types = this.#checker.getTypeArguments(type);
    if (!slot.type.isTupleType()) {
      // `[]` has the type never[], even in code that goes on to fill it.
      const item = type.getNumberIndexType()!;
      return item.flags & TypeFlags.Never
        ? { type: 'array' }
        : { type: 'array', items: this.writeItem(itemAt(0, item)) };
    }
    const { elementFlags, fixedLength } = type.getTarget();
    const items = elementFlags.map((_, index) => this.writeItem(itemAt(index, types[index]!)));
    const rest = items.slice(fixedLength);
    return {
      type: 'array',
      prefixItems: items.slice(0, fixedLength),
      minItems: elementFlags.filter((flags) => flags & ElementFlags.Required).length,
      ...(rest.length === 0 ? { maxItems: fixedLength } : { items: rest.length === 1 ? rest[0] : { anyOf: rest } }),
    };
  }

  /** An object type: what its `toJSON` gives, its properties, or a problem. */
  #structure(slot: Slot): JsonObject {
    const { type } = slot;
    if (this.#definitions.has(type)) return this.#use(slot);
    const name = (): string => this.#checker.typeToString(type);
    if (type.getCallSignatures().length + type.getConstructSignatures().length > 0)
      return this.#uncarried(slot, 'a function');
    const all = type.getProperties();
    const has = (key: string): Symbol | undefined => all.find((property) => property.name === key);
    if (has('byteLength') && this.#compiled.isBuiltIn(has('byteLength')!))
      return this.#uncarried(slot, name(), BYTES_REMEDY);

    const toJson = has('toJSON');
    const [written] = toJson
      ? this.#checker.getSignaturesOfType(this.#checker.getTypeOfSymbol(toJson), SignatureKind.Call)
      : [];
    if (written && (this.#role === 'output' || this.#isAdopted))
      return this.#mayRecur(slot, () => this.write({ type: written.getReturnType(), path: slot.path, at: slot.at }));

    const origins = originsOf(type);
    const builtIn = this.#builtInName(type) ?? '';
    if (builtIn === 'Object') return {};
    if (REMEDIES.has(builtIn)) return this.#uncarried(slot, name(), REMEDIES.get(builtIn));
    if (has('stack') && this.#compiled.isBuiltIn(has('stack')!))
      return this.#uncarried(slot, name(), 'Throw the error, or give its message as a string.');
    const base = origins.map((origin) => unresolvedBaseOf(this.#compiled, origin)).find(Boolean);
    if (base) return this.#unresolved({ ...slot, at: this.#compiled.locate(base) ?? slot.at }, base);

    // Brands and a library's own marks have symbols for keys.
    const properties = all.filter(({ escapedName, name: key }) => !escapedName.startsWith('__@') && key !== '__brand');
    const hidden = properties.filter((property) => this.#isHidden(property));
    const shown = properties.filter((property) => !hidden.includes(property));
    const isClass = ((type.getSymbol()?.flags ?? 0) & SymbolFlags.Class) !== 0;
    // A result's getters are read, but an input arrives as a plain object.
    const getters = isClass && this.#role === 'input' && !this.#isAdopted ? SymbolFlags.Accessor : 0;
    const method = shown.find(({ flags }) => flags & (SymbolFlags.Method | getters));
    if (method) {
      const at = (!isClass && this.#compiled.locate(this.#compiled.declarationOf(method))) || slot.at;
      return this.#uncarried({ ...slot, at }, `${name()}, with the method ${method.name}`);
    }
    if (hidden.length > 0 && (this.#role === 'input' || this.#isAdopted))
      return this.#uncarried(slot, `${name()}, with private members`);

    // `{}` admits anything, and code that starts from an empty literal may go on to fill it.
    const isUnnamed = type.isObjectType() && type.objectFlags & ObjectFlags.Anonymous && !type.getAliasSymbol();
    if (isUnnamed && shown.length + type.getIndexInfos().length === 0) return {};
    const use = this.#use(slot);
    const open = this.#open;
    this.#open = new Set();
    this.#definitions.get(type)!.schema = this.#object(slot, shown, origins);
    this.#open = open;
    return use;
  }

  #object(slot: Slot, members: readonly Symbol[], origins: readonly Type[]): JsonObject {
    const { type, path } = slot;
    const symbol = type.getSymbol();
    const at = this.#compiled.locate(this.#compiled.declarationOf(type.getAliasSymbol() ?? symbol)) ?? slot.at;
    const properties: JsonObject = {};
    const required: string[] = [];
    const patches = lazy(() => origins.filter((origin) => mayBePatch(this.#compiled, origin)));
    const secretBases = origins.flatMap((origin) => this.#secrets.secretBasesOf(origin));
    const types = members.length > 0 ? this.#checker.getTypeOfSymbol(members) : [];
    for (const [index, member] of members.entries()) {
      const declaration = this.#compiled.declarationOf(member);
      const { name } = member;
      const field = {
        type: types[index]!,
        path: `${path}.${name}`,
        at: this.#compiled.locate(declaration) ?? at,
        node: typeNodeOf(declaration),
        symbol: member,
      };
      // Temporal's converter writes own fields only. And the compiler gives each literal of a union the others' keys.
      if (this.#isAdopted && (member.flags & SymbolFlags.Accessor || name === '__proto__')) continue;
      if (field.type.flags & TypeFlags.Undefined && this.#role === 'output') continue;
      // What a patch leaves out must stay out, even if the type that it patches has a default for it.
      const schema = this.write(field);
      if ('default' in schema && patches().some((patch) => patch.getProperty(name))) delete schema.default;
      const isSecret =
        this.#secrets.isFromSecret(member, type) ||
        secretBases.some((base) => base.getProperty(name)) ||
        origins.slice(1).some((origin) => this.#secrets.isMarked(origin.getProperty(name)));
      if (isSecret) schema['x-secret'] = true;
      const admitsAnything = Object.keys(schema).every((key) => !/^(?:type|const|enum|anyOf|\$ref)$/.test(key));
      const isOptional =
        member.flags & SymbolFlags.Optional ||
        mayBeUndefined(field.type) ||
        (admitsAnything && (this.#role === 'output' || this.#isAdopted));
      if (!isOptional) required.push(name);
      // An adopted worker's payloads are never filled in.
      if (this.#isAdopted && !isOptional) delete schema.default;
      if (!this.#isAdopted && isOptional && 'default' in schema) schema['x-presence'] = 'default';
      setOwn(properties, name, schema);
    }

    const others = this.#otherKeys({ ...slot, at });
    const isMap = members.length === 0 && Object.keys(others).length > 0;
    const schema = {
      type: 'object',
      ...(!isMap && { properties }),
      ...(required.length > 0 && { required }),
      ...others,
    };
    if (symbol && symbol.flags & (SymbolFlags.Interface | SymbolFlags.Class))
      this.#annotate(schema, symbol, slot, false);
    return Object.assign(schema, { 'x-source': at });
  }

  /** What index signatures say, and the records that a literal spreads. */
  #otherKeys({ type, path, at, node }: Slot): JsonObject {
    const keywords: { additionalProperties?: JsonObject; patternProperties?: JsonObject } = {};
    const spread = this.#role === 'output' ? spreadValuesOf(this.#compiled, type) : [];
    if (spread.length > 0)
      return {
        additionalProperties: unionOf(spread.map((each) => this.write({ type: each, path: `${path}[key]`, at }))),
      };
    const infos = type.getIndexInfos().filter(({ keyType }) => !(keyType.flags & TypeFlags.ESSymbolLike));
    const isAnyKey = (key: Type): boolean => patternOf(key) === undefined;
    for (const { keyType, valueType, declaration } of infos) {
      if (valueType.flags & TypeFlags.Never) continue;
      if (!isAnyKey(keyType) && infos.some((other) => isAnyKey(other.keyType) && other.valueType === valueType))
        continue;
      const written = typeNodeOf(declaration?.resolve(this.#compiled.program.getProject())) ?? itemNodeOf(node);
      const schema = this.write({ type: valueType, path: `${path}[key]`, at, node: written });
      if (isAnyKey(keyType)) keywords.additionalProperties = schema;
      else setOwn((keywords.patternProperties ??= {}), patternOf(keyType)!, schema);
    }
    return keywords.patternProperties ? { additionalProperties: false, ...keywords } : keywords;
  }

  #isHidden(property: Symbol): boolean {
    if (property.escapedName.startsWith('__#') || property.name.startsWith('#')) return true;
    const { modifierFlags = 0 } = (this.#compiled.declarationOf(property) ?? {}) as { modifierFlags?: number };
    return (modifierFlags & ModifierFlags.NonPublicAccessibilityModifier) !== 0;
  }

  #mayRecur(slot: Slot, write: () => JsonObject): JsonObject {
    const { type } = slot;
    if (this.#definitions.has(type) || this.#open.has(type)) return this.#use(slot);
    this.#open.add(type);
    const schema = write();
    this.#open.delete(type);
    const definition = this.#definitions.get(type);
    if (!definition) return schema;
    definition.schema ??= schema;
    return this.#use(slot);
  }

  /** A reference to a type's definition, whose name `finish` settles. */
  #use({ type }: Slot): JsonObject {
    if (!this.#definitions.has(type)) {
      const { name = '' } = type.getAliasSymbol() ?? type.getSymbol() ?? {};
      this.#definitions.set(type, { name: /^[A-Za-z]\w*$/.test(name) ? name : 'Type', uses: [] });
    }
    const use = { $ref: '' };
    this.#definitions.get(type)!.uses.push(use);
    return use;
  }

  #annotate(schema: JsonObject, symbol: Symbol, slot: Slot, takesDefault: boolean): void {
    const declaration = this.#compiled.declarationOf(symbol);
    if (!declaration) return;
    const at = this.#compiled.locate(declaration);
    // Such a comment was not written for this contract, or not for the type that the property has here.
    const isBorrowed = !at || this.#isAdopted || (symbol.checkFlags & CheckFlags.Mapped) !== 0;
    const isGeneric =
      symbol.flags & SymbolFlags.TypeAlias && (declaration as { typeParameters?: unknown }).typeParameters;
    const { text, tags } = commentOn(this.#checker, symbol, declaration);
    annotate(
      schema,
      { text: isGeneric ? '' : text, tags },
      {
        // A package's default is what that package does without the value, and is no reason to fill it in.
        takesDefault: (value, isLiteral) =>
          takesDefault &&
          at !== undefined &&
          (!isBorrowed ||
            ((isLiteral || !this.#isAdopted) && (admitsScalar(this.#checker, slot.type, value) ?? !this.#isAdopted))),
        definitionOf: (use) => [...this.#definitions.values()].find(({ uses }) => uses.includes(use))?.schema,
        onFault: (message, tag) => {
          if (!at || this.#isAdopted) return;
          // A `Pick` or a `Partial` leaves a property the type that its comment was written for.
          if (
            isBorrowed &&
            this.#checker.getTypeAtLocation(declaration).getNonNullableType() !== slot.type.getNonNullableType()
          )
            return;
          this.problems.push({
            ...at,
            ...placeOfTag(declaration, tag),
            message: `In the comment on ${symbol.name}, ${message}`,
          });
        },
      },
    );
  }

  #builtInName(type: Type): string | undefined {
    const symbol = type.getSymbol();
    return symbol && this.#compiled.isBuiltIn(symbol) ? symbol.name : undefined;
  }

  #uncarried({ path, at }: Slot, what: string, remedy = PLAIN_DATA): JsonObject {
    if (!this.#isAdopted) this.problems.push({ ...at, message: `${path} is ${what}, which JSON cannot carry`, remedy });
    return {};
  }

  #unresolved({ path, at }: Slot, node: Node | undefined): JsonObject {
    const message = `The type of ${path} cannot be worked out${node ? `: ${node.getText().slice(0, 80)} does not resolve` : ''}`;
    const remedy = node
      ? 'Correct the name or its import, or install the package that declares it.'
      : 'Mend any type error in it, write its type out, or install the types of the package that it comes from.';
    if (!this.#isAdopted) this.problems.push({ ...at, message, remedy });
    return {};
  }
}
