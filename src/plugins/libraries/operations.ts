// Completes a descriptor with the schemas that are in code: those that it names as `FILE#export`, and those of the
// activities that `defineActivity` made.
import { isObject } from '../../common/json.ts';
import { type Problem, Refusal, shortPath } from '../../common/problem.ts';
import { type Role, roleOf } from '../../schema/contract.ts';
import { withoutZeros } from '../../schema/exported.ts';
import { fingerprintOfReads } from '../build/cache.ts';
import { schemasOfTypes } from '../build/typed.ts';
import type { Variables } from '../config.ts';
import { refuseRepeatedNames, resolveSection } from '../descriptor/activities.ts';
import { type Document, readDocument } from '../descriptor/document.ts';
import { checkFormat, describedActivitiesFormat } from '../descriptor/format.ts';
import { SchemaReader, type SourcedSchema } from '../descriptor/schema-reader.ts';
import { type Modules, TYPESCRIPT_FILE } from '../modules.ts';
import { type Activity, type Build, type Descriptor, operationsOf, schemaFilesOf } from '../plugin.ts';
import type { Defined, WantedExport } from './reader-main.ts';
import { readSchemasInCode } from './reader.ts';

const ROLES = ['input', 'output'] as const;

type Built = Pick<Build, 'descriptor' | 'bundle' | 'sources' | 'reads'>;

/** A schema from code. That of a library also runs in the plugin's threads, and that of a type does not. */
interface Found extends SourcedSchema {
  readonly isType?: boolean;
}

/** `bundle` has each file that the descriptor names, under that name. `sources` in the result are further ones. */
export async function withSchemasFromCode(
  { descriptor, bundle }: Omit<Built, 'sources'>,
  hasDefinitions: boolean,
  folder: string,
  variables: Variables,
): Promise<Built> {
  const wanted = new Map(
    operationsOf(descriptor)
      .flatMap(exportsNeededBy)
      .map((each) => [keyOf(each), each]),
  );
  const values = [...wanted.values()].filter((each) => mayBeValue(each, bundle));
  const entries = Object.fromEntries(values.map(({ file }) => [file, bundle.also![file]!]));
  const modules = { ...bundle, also: entries, main: hasDefinitions ? bundle.main : undefined };
  const {
    defined = [],
    schemas = [],
    reads,
  } = hasDefinitions || values.length > 0
    ? await readSchemasInCode({ folder, modules, wanted: values, bounds: descriptor.bounds, variables })
    : {};

  const found = new Map<string, Found | null | undefined>(values.map((each, at) => [keyOf(each), schemas[at]]));
  const types = [...wanted.values()].filter((each) => !found.get(keyOf(each)) && TYPESCRIPT_FILE.test(each.file));
  const typed = types.length > 0 ? await schemasOfTypes(types, descriptor.temporal !== undefined) : undefined;
  for (const [at, schema] of typed?.schemas.entries() ?? [])
    found.set(keyOf(types[at]!), schema && { ...schema, isType: true });

  const completed = complete(descriptor, found, defined);
  const unused = schemaFilesOf(descriptor).filter((file) => !schemaFilesOf(completed).includes(file));
  const also = Object.fromEntries(Object.entries(bundle.also ?? {}).filter(([key]) => !unused.includes(key)));
  return {
    descriptor: completed,
    bundle: { ...bundle, also },
    sources: typed?.sources ?? {},
    reads: reads && { ...reads, fingerprint: fingerprintOfReads(reads, variables) },
  };
}

function keyOf({ file, name, side }: WantedExport): string {
  return `${side} ${name} ${file}`;
}

/** A workflow's or a hook's payload reaches its library as JSON, so what the schema takes is needed for either role. */
function exportsNeededBy({ contract, schemaExports = {} }: Activity): WantedExport[] {
  return ROLES.flatMap((role) => {
    const named = schemaExports[role];
    const sides = new Set([roleOf(contract, role), ...(runsOutside({ contract }) ? (['input'] as const) : [])]);
    return named ? [...sides].map((side) => ({ file: named.file, name: named.name, side })) : [];
  });
}

function runsOutside({ contract: { kind } }: Pick<Activity, 'contract'>): boolean {
  return kind !== undefined && kind !== 'trigger';
}

/** A file that is named only for its types is never run. */
function mayBeValue({ file, name }: WantedExport, { also = {}, files }: Modules): boolean {
  const { esm } = files[also[file] ?? ''] ?? {};
  if (!Object.hasOwn(also, file)) return false;
  return !esm || esm.exports.includes(name) || esm.requests.some((each) => each.exportsAll);
}

function complete(
  descriptor: Descriptor,
  found: ReadonlyMap<string, Found | null | undefined>,
  defined: readonly Defined[],
): Descriptor {
  const hasFile = descriptor.file !== descriptor.main;
  const document = hasFile ? readDocument(descriptor.file) : undefined;
  const problems: Problem[] = [];

  const resolved = <Operation extends Activity>(section: string, operation: Operation): Operation => {
    const { contract, handler, schemaExports: named } = operation;
    if (!named) return operation;
    const schemas: Partial<Record<Role, SourcedSchema>> = {};
    const schemaExports: Activity['schemaExports'] = {};
    for (const role of ROLES) {
      if (!named[role]) continue;
      const { file, name } = named[role];
      const schema = found.get(keyOf({ file, name, side: roleOf(contract, role) }));
      const place = document?.locate([section, handler, role]);
      if (!schema) {
        const message = `${shortPath(file)} exports no schema or type named ${name}`;
        problems.push({ ...place, message, remedy: 'Export it, or correct the name.' });
        continue;
      }
      schemas[role] = schema;
      if (schema.isType || contract.calling) continue;
      if (contract.raw) problems.push({ ...place, ...rawProblem(handler) });
      const takes = runsOutside(operation) ? found.get(keyOf({ file, name, side: 'input' }))?.schema : undefined;
      schemaExports[role] = { file, name, takes };
    }
    return { ...withSchemas(operation, schemas), schemaExports };
  };

  const { activities: listed, workflows, hooks, triggers } = descriptor;
  const activities = new Map(listed.map((each) => [each.handler, resolved('activities', each)]));
  for (const each of defined) {
    const entry = activities.get(each.handler);
    const activity = activityOf(each, entry, descriptor, document);
    if (activity.contract.raw) problems.push({ ...activity.declaredAt, ...rawProblem(each.handler) });
    activities.set(each.handler, activity);
  }
  const completed = {
    ...descriptor,
    activities: [...activities.values()],
    workflows: workflows.map((each) => resolved('workflows', each)),
    hooks: hooks.map((each) => resolved('hooks', each)),
    triggers: triggers.map((each) => resolved('triggers', each)),
  };
  if (problems.length > 0) throw new Refusal(problems);
  if (!descriptor.temporal) refuseRepeatedNames(operationsOf(completed));
  return completed;
}

function rawProblem(handler: string): Problem {
  const message = `${handler} is raw, so it takes and returns bytes, which a library's schema cannot check`;
  return { message, remedy: 'Remove "raw", or give it a JSON Schema in the descriptor.' };
}

/** What the descriptor writes under the same name comes before what the code says. */
function activityOf(
  { handler, options, places, declaredAt, ...schemas }: Defined,
  entry: Activity | undefined,
  { file, prefix, temporal }: Descriptor,
  descriptorFile: Document | undefined,
): Activity {
  if (temporal) {
    const message = `${handler} comes from defineActivity, and under "calling: temporal" an activity takes plain arguments`;
    throw new Refusal([{ ...declaredAt, message, remedy: 'Move it to a plugin of its own.' }]);
  }
  const written = descriptorFile?.value;
  const keys = isObject(written) && isObject(written.activities) ? written.activities[handler] : undefined;
  const overrides = Object.entries(keys ?? {}).filter(([, value]) => value !== null);
  const ownOptions = overrides.filter(([key]) => key !== 'input' && key !== 'output');
  const value = { activities: { [handler]: { ...options, ...Object.fromEntries(ownOptions) } } };
  const document: Document = { value, locate: ([, , key = '']) => places[String(key)] ?? declaredAt };
  const { activities } = checkFormat(describedActivitiesFormat, value, document);
  const [bare] = resolveSection('activities', activities, {
    file,
    document,
    schemas: new SchemaReader('authored'),
    prefix,
  });

  const [input, output] = ROLES.map((role) =>
    overrides.some(([key]) => key === role) ? entry?.contract[role] : undefined,
  );
  const relay = entry?.contract.relay ?? false;
  const listed = { ...entry, ...bare!, contract: { ...bare!.contract, input, output, relay } };
  return withSchemas(listed, {
    input: input === undefined ? schemas.input : undefined,
    output: output === undefined ? schemas.output : undefined,
  });
}

/** What code calls optional stays missing. A hand-written schema on the other side keeps its zeros. */
function withSchemas<Operation extends Activity>(
  operation: Operation,
  schemas: Partial<Record<Role, SourcedSchema>>,
): Operation {
  const { contract, sources } = operation;
  const isHandWritten = ROLES.some((role) => !schemas[role] && contract[role] !== undefined);
  const relay = contract.relay || !isHandWritten;
  const [input, output] = ROLES.map((role) => {
    const schema = schemas[role]?.schema;
    return schema === undefined ? contract[role] : relay ? schema : withoutZeros(schema);
  });
  return {
    ...operation,
    contract: { ...contract, input, output, relay },
    sources: { input: schemas.input?.sources ?? sources?.input, output: schemas.output?.sources ?? sources?.output },
    ...(!isHandWritten && { isFromTypes: true }),
  };
}
