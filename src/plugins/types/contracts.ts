// Completes a descriptor with the operations that its code has, and their contracts. It runs in a helper thread.
import { realpathSync } from 'node:fs';
import { isVariableDeclaration } from 'typescript/ast';
import { SymbolFlags, TypeFlags } from 'typescript/sync';
import { byLocation, type Problem, problemsOf, Refusal } from '../../common/problem.ts';
import type { Contract, Role } from '../../schema/contract.ts';
import { refuseRepeatedNames } from '../descriptor/activities.ts';
import { SchemaReader, type SourcedSchema } from '../descriptor/schema-reader.ts';
import { apartFromActivity } from '../names.ts';
import { type Activity, type Build, type Descriptor, type ExportRef, SPECIAL_EXPORTS } from '../plugin.ts';
import { type Compilation, withCompilation } from './compiler.ts';
import { exportsOf, type Member, workerActivitiesOf } from './functions.ts';
import { isRule, placeOfTag } from './jsdoc.ts';
import { SchemaWriter } from './schema-writer.ts';
import { TypedFunction } from './signatures.ts';
import { targetOf, typeNodeOf } from './written.ts';

/** The options of an operation that the descriptor does not list. */
export type Defaults = Pick<Activity, 'startToCloseMs' | 'attempts'>;

export function withContracts(
  descriptor: Descriptor,
  defaults: Defaults,
): Promise<Pick<Build, 'descriptor' | 'sources'>> {
  const { temporal } = descriptor;
  // The compiler, like the bundler, resolves a module's imports from where it really is.
  const [main, workflowsFile] = [descriptor.main, temporal && descriptor.workflowsFile].map(
    (file) => file && realpathSync(file),
  );
  const roots = [main, workflowsFile].filter((file) => file !== undefined);
  return withCompilation(roots, (compiled) => {
    const reader = new OperationReader(compiled, descriptor, defaults);
    const found =
      main === undefined
        ? []
        : temporal?.isWorker
          ? workerActivitiesOf(compiled, main)
          : exportsOf(compiled, main, true);
    const completed = temporal ? reader.adopted(found, workflowsFile) : reader.handlers(found);
    return { descriptor: { ...descriptor, ...completed }, sources: compiled.sources };
  });
}

/** The schemas of the types that a descriptor names as `FILE#export`. One is undefined if there is no such type. */
export function exportedTypes(
  wanted: readonly (Required<ExportRef> & { readonly side: Role })[],
  isAdopted: boolean,
): Promise<{ schemas: (SourcedSchema | undefined)[]; sources: Build['sources'] }> {
  return withCompilation([...new Set(wanted.map(({ file }) => realpathSync(file)))], (compiled) => {
    const { checker } = compiled;
    const schemas = wanted.map(({ file, name, side }) => {
      const module = checker.getSymbolOfSourceFile(realpathSync(file));
      const exported = module && checker.getExportsOfModule(module).find((each) => each.name === name);
      const symbol = exported && targetOf(checker, exported);
      if (!symbol || !(symbol.flags & SymbolFlags.Type)) return undefined;
      const declaration = compiled.declarationOf(symbol);
      const at = compiled.locate(declaration) ?? { file };
      const writer = new SchemaWriter(compiled, side, isAdopted);
      const type = checker.getDeclaredTypeOfSymbol(symbol);
      const root = writer.write({ type, path: name, at, node: typeNodeOf(declaration), symbol });
      if (writer.problems.length > 0) throw new Refusal(writer.problems);
      return new SchemaReader('authored').fromCode(writer.finish(root), at);
    });
    return { schemas, sources: compiled.sources };
  });
}

class OperationReader {
  readonly #compiled: Compilation;
  readonly #descriptor: Descriptor;
  readonly #defaults: Defaults;
  readonly #schemas = new SchemaReader('authored');
  readonly #problems: Problem[] = [];

  constructor(compiled: Compilation, descriptor: Descriptor, defaults: Defaults) {
    this.#compiled = compiled;
    this.#descriptor = descriptor;
    this.#defaults = defaults;
  }

  handlers(exported: readonly Member[]): Partial<Descriptor> {
    const { activities: listed, workflows, hooks, triggers, contracts } = this.#descriptor;
    if (contracts === 'types-unless-described' && exported.some(({ name }) => name === 'describe'))
      return { contracts: undefined };
    const taken = new Set([...SPECIAL_EXPORTS, ...triggers.map(({ handler }) => handler)]);
    const candidates = exported.filter((member) => !taken.has(member.name) && !this.#isExcepted(member));
    for (const { name, at } of candidates.filter((member) => this.#isUntypedHandler(member))) {
      const remedy =
        'Give it a type, or install the package that declares its type. If it is no activity, mark it /** @internal */.';
      this.#problems.push({
        ...at,
        message: `The type of ${name} cannot be worked out, so it has no contract`,
        remedy,
      });
    }
    const functions = candidates.filter(isFunction);
    this.#problems.push(...functions.flatMap((member) => this.#strayTags(member)));
    const activities = this.#merged(listed, functions, {});
    // A type that several functions share is reported once.
    const distinct = new Map(
      this.#problems.toReversed().map((each) => [[each.file, each.line, each.column, each.remedy].join(), each]),
    );
    if (distinct.size > 0) throw new Refusal([...distinct.values()].sort(byLocation));
    refuseRepeatedNames([...workflows, ...hooks, ...triggers, ...activities]);
    return { activities, ...(exported.some(({ type }) => type.getProperty('~riser')) && { hasDefinitions: true }) };
  }

  adopted(members: readonly Member[], workflowsFile: string | undefined): Partial<Descriptor> {
    const { activities: listed, workflows: listedWorkflows } = this.#descriptor;
    const activities = this.#merged(listed, members.filter(isFunction), { calling: 'temporal' });
    const exported = workflowsFile === undefined ? [] : exportsOf(this.#compiled, workflowsFile, false);
    const functions = exported.filter((member) => isFunction(member) && member.name !== 'interceptors');
    const workflows = this.#merged(listedWorkflows, functions, { calling: 'temporal', kind: 'workflow' });
    const taken = new Set(activities.map(({ name }) => name));
    return {
      activities,
      workflows: workflows.map((each) =>
        taken.has(each.name) ? { ...each, name: apartFromActivity(each.name) } : each,
      ),
    };
  }

  /** A `defineActivity` brings its own schemas. An ArkType schema and a database's client can be called, and are no handlers. */
  #isExcepted({ name, type, symbol }: Member): boolean {
    const compiled = this.#compiled;
    if (type.getProperty('~riser') ?? type.getProperty('~standard')) return true;
    if (symbol.getJsDocTags(compiled.checker).some((tag) => tag.name === 'internal')) return true;
    const isListed = this.#descriptor.activities.some(({ handler }) => handler === name);
    const [member] = isListed || /^[A-Z]/.test(name) || !isFunction({ type }) ? [] : type.getProperties();
    return member !== undefined && !compiled.locate(compiled.declarationOf(member));
  }

  /** An export of no known type may be anything, such as a client of an untyped package. Its name or its value tells. */
  #isUntypedHandler({ name, type, symbol }: Member): boolean {
    if (!(type.flags & TypeFlags.Any) || this.#descriptor.activities.some(({ handler }) => handler === name))
      return false;
    const { initializer } = (this.#compiled.declarationOf(symbol) ?? {}) as { initializer?: { parameters?: unknown } };
    return initializer?.parameters !== undefined || /^[A-Z][a-z]/.test(name);
  }

  /** On a function, a tag could be about its input or its result, so it holds for neither. */
  #strayTags({ name, symbol }: Member): Problem[] {
    const { checker } = this.#compiled;
    const target = targetOf(checker, symbol);
    const declaration = this.#compiled.declarationOf(target);
    const own = this.#compiled.locate(declaration);
    if (!declaration || !own) return [];
    const commented = isVariableDeclaration(declaration) ? declaration.parent.parent : declaration;
    return target
      .getJsDocTags(checker)
      .filter(isRule)
      .map((tag) => ({
        ...own,
        ...placeOfTag(commented, tag.name),
        message: `In the comment on the function ${name}, @${tag.name} applies to no value`,
        remedy: 'Move it to the comment on the property, the parameter or the type that it is about.',
      }));
  }

  /** An entry of the descriptor gives its options to the function of its name. One without a function stays as it is. */
  #merged(listed: readonly Activity[], functions: readonly Member[], marks: Partial<Contract>): Activity[] {
    const others = listed
      .filter(({ handler }) => !functions.some(({ name }) => name === handler))
      .map((entry) => (marks.calling ? { ...entry, contract: { ...marks, ...entry.contract, relay: true } } : entry));
    const entryOf = ({ name }: Member): Activity | undefined => listed.find(({ handler }) => handler === name);
    return [...functions.map((member) => this.#operationOf(member, entryOf(member), marks)), ...others];
  }

  #operationOf(member: Member, entry: Activity | undefined, marks: Partial<Contract>): Activity {
    const { input: ownInput, output: ownOutput, raw = false } = entry?.contract ?? {};
    const isOverridden = ownInput !== undefined || ownOutput !== undefined;
    // A raw handler's types are bytes.
    if (entry && !marks.calling && (raw || (ownInput !== undefined && ownOutput !== undefined))) return entry;
    const typed = new TypedFunction(this.#compiled, member, marks.calling !== undefined);
    const [input, output] = (['input', 'output'] as const).map((role): Partial<SourcedSchema> => {
      if (entry?.contract[role] !== undefined) return { schema: entry.contract[role], sources: entry.sources?.[role] };
      try {
        const schema = typed.schemaOf(role);
        return schema ? this.#schemas.fromCode(schema, member.at) : {};
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.#problems.push(...problemsOf(error, this.#descriptor.file));
        return {};
      }
    });
    return {
      name: this.#descriptor.prefix + member.name,
      handler: member.name,
      ...this.#defaults,
      ...entry,
      description: entry?.description ?? this.#descriptionOf(member),
      contract: {
        raw,
        private: false,
        ...marks,
        ...entry?.contract,
        input: input!.schema,
        output: output!.schema,
        relay: true,
      },
      declaredAt: member.at,
      sources: { input: input!.sources, output: output!.sources },
      ...(!isOverridden && { isFromTypes: true }),
    };
  }

  #descriptionOf({ symbol }: Member): string | undefined {
    const { checker } = this.#compiled;
    const deprecated = symbol.getJsDocTags(checker).find(({ name }) => name === 'deprecated');
    const notice = deprecated && (deprecated.text ? `Deprecated: ${deprecated.text}` : 'Deprecated.');
    return [symbol.getDocumentationComment(checker), notice].filter(Boolean).join('\n\n') || undefined;
  }
}

function isFunction({ type }: Pick<Member, 'type'>): boolean {
  return type.getNonNullableType().getCallSignatures().length > 0;
}
