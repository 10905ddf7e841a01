import { type Problem, problemsOf, Refusal } from '../../common/problem.ts';
import type { Contract } from '../../schema/contract.ts';
import { withoutZeros } from '../../schema/exported.ts';
import type { Activity, Descriptor, Limits } from '../plugin.ts';
import type { Document } from './document.ts';
import type { DeclaredLimits, DeclaredSections, Section } from './format.ts';
import type { SchemaReader, SourcedSchema } from './schema-reader.ts';

/** The keys of an activity. The other sections have some of them. */
type Entry = Partial<DeclaredSections['activities'][string]>;

/** Where a list of activities was written, and how its schemas are read. */
interface Declaration {
  readonly file: string;
  readonly document: Document;
  readonly schemas: SchemaReader;
  readonly prefix: string;
}

/** Resolves every section of a descriptor, or refuses the first that has problems. */
export function resolveSections(declared: DeclaredSections, declaration: Declaration): Pick<Descriptor, Section> {
  const activities = resolveSection('activities', declared.activities, declaration);
  const workflows = resolveSection('workflows', declared.workflows, declaration, ({ expose }) =>
    expose ? 'workflow-activity' : 'workflow',
  );
  const hooks = resolveSection('hooks', declared.hooks, declaration, () => 'hook').map((hook) => {
    const { timeout, required } = declared.hooks[hook.handler]!;
    return { ...hook, startToCloseMs: timeout, required };
  });
  const triggers = resolveSection('triggers', declared.triggers, declaration, () => 'trigger');
  refuseRepeatedNames([...activities, ...workflows, ...hooks, ...triggers]);
  return { activities, workflows, hooks, triggers };
}

/** Resolves the entries of one section, or refuses them with the problems of every schema. */
export function resolveSection<Declared extends Entry>(
  section: Section,
  entries: Record<string, Declared>,
  { file, document, schemas, prefix }: Declaration,
  kindOf?: (entry: Declared) => Contract['kind'],
): Activity[] {
  const problems: Problem[] = [];
  const activities = Object.entries(entries).map(([handler, entry]): Activity => {
    let schemaExports: Activity['schemaExports'];
    const [input, output] = (['input', 'output'] as const).map((role): SourcedSchema | undefined => {
      if (entry[role] === undefined) return undefined;
      try {
        const named = schemas.exportNamedBy(entry[role], [section, handler, role], document, file);
        if (named) schemaExports = { ...schemaExports, [role]: named };
        // The build puts the export's schema in its place.
        if (named) return { schema: true };
        const read = schemas.fromValue(entry[role], [section, handler, role], document, file);
        if (entry.relay !== undefined || entry.raw) return { ...read, exported: undefined };
        return read.exported === 'certainly' ? { ...read, schema: withoutZeros(read.schema) } : read;
      } catch (error) {
        problems.push(...problemsOf(error, file));
        return undefined;
      }
    });
    const limits = declaredLimits(entry);
    const { relay = false, raw = false, private: isPrivate = false } = entry;
    return {
      name: prefix + handler,
      handler,
      description: entry.description,
      contract: {
        input: input?.schema,
        output: output?.schema,
        relay: relay || raw,
        raw,
        private: isPrivate,
        ...(kindOf && { kind: kindOf(entry) }),
      },
      startToCloseMs: entry.startToClose ?? 0,
      heartbeatMs: entry.heartbeat,
      attempts: entry.retry?.attempts ?? 1,
      ...(limits && { limits }),
      declaredAt: document.locate([section, handler]),
      ...(input?.exported && { exported: input.exported }),
      ...(schemaExports && { schemaExports }),
      ...((input?.sources ?? output?.sources) && { sources: { input: input?.sources, output: output?.sources } }),
    };
  });

  // A faulty file that several activities share is reported once.
  const distinct = new Map(problems.map((problem) => [JSON.stringify(problem), problem]));
  if (distinct.size > 0) throw new Refusal([...distinct.values()]);
  return activities;
}

/** Undefined if none of the keys is given. Otherwise it has only those that are. */
export function declaredLimits({ throttle, maxRunning, fairness, priority }: DeclaredLimits): Limits | undefined {
  const rate = throttle && { calls: throttle.calls, perMs: throttle.per, key: throttle.key };
  const given = Object.entries({ throttle: rate, maxRunning, fairness, priority }).filter(([, value]) => value);
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** Activities, workflows, hooks and triggers share one name space. */
export function refuseRepeatedNames(operations: readonly Activity[]): void {
  const seen = new Set<string>();
  const problems: Problem[] = [];
  for (const { name, declaredAt } of operations) {
    const remedy = 'Rename one of them: activities, workflows and hooks share their names.';
    if (seen.has(name)) problems.push({ ...declaredAt, message: `The plugin uses the name ${name} twice`, remedy });
    seen.add(name);
  }
  if (problems.length > 0) throw new Refusal(problems);
}
