// The TypeScript modules that `riser types` writes.
import { literal } from '../../common/json.ts';
import { MASK } from '../../common/masking.ts';
import { remember } from '../../common/memo.ts';
import type { Contract, Schema } from '../contract.ts';
import { allSchemasIn, type Keywords } from '../keywords.ts';
import { maskContract, maskSchema } from '../secrets.ts';
import { needsWriter } from '../writer.ts';
import { declare, type DecoderSide, docComment, type TypeRequest } from './declarations.ts';
import { SEPARATORS, stemsOf } from './stems.ts';

export interface TypedActivity {
  readonly name: string;
  readonly description?: string;
  readonly contract: Omit<Contract, 'private'>;
}

/** An activity or a hook, as a plugin's code calls it. */
export interface Callable extends TypedActivity {
  /** Its name without its plugin's prefix, which is how that plugin's own code spells it. */
  readonly handler: string;
  /** False for a hook that gives `{}` while nothing is bound to it. */
  readonly required?: boolean;
}

/** An activity whose types are `<stem>Input` and `<stem>Output`. */
type Named<Activity> = Activity & { readonly stem: string };

const BANNER = '// Written by `riser types` and `riser dev`. Change the contracts, not this file.';

/** The module of a plugin's handler types: what each handler receives, and what it may return. */
export async function handlerTypesModule(unnamed: readonly TypedActivity[]): Promise<string> {
  const activities = withStems(unnamed);
  const decoded = activities.filter(({ contract }) => !contract.raw).map(withoutSecrets);
  const wanted = decoded.flatMap((activity) => typesOf(activity, { values: 'received' }, { values: 'sent' }));
  const raw = activities
    .filter(({ contract }) => contract.raw)
    .flatMap(({ stem }) => [
      `export type ${stem}Input = Uint8Array;`,
      `export type ${stem}Output = Uint8Array | string;`,
    ]);
  return moduleOf([BANNER, await declare(wanted), ...raw, activities.length === 0 ? 'export {};' : '']);
}

/** The module of a typed client: what a caller may send, what comes back, and the contracts that it goes by. */
export async function clientModule(unordered: readonly TypedActivity[]): Promise<string> {
  const activities = withStems(unordered.map(asPublished)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const wanted = activities.flatMap((activity) =>
    typesOf(activity, { values: 'sent' }, { values: 'received', widensIntegers: true }),
  );
  const signatures = activities.flatMap(({ name, stem, description }) => [
    ...docComment(description),
    `${keyOf(name)}: { input: ${stem}Input; output: ${stem}Output };`,
  ]);
  return moduleOf([
    BANNER,
    "import { type CallerContracts, type ConnectionOptions, createTypedClient, type TypedClient } from 'riser-host/client';",
    await declare(wanted),
    block('export interface Activities {', signatures, '}'),
    ...contractsCode(activities),
    block(
      'export function createClient(options?: ConnectionOptions): TypedClient<Activities> {',
      ['return createTypedClient<Activities>(contracts, options);'],
      '}',
    ),
  ]);
}

/** The module that gives `activity()` and `callHook()` their types, by adding to the interfaces that they look in. */
export async function workflowModule(unordered: readonly Callable[]): Promise<string> {
  const all = withStems(unordered.map(withoutSecrets)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const wanted = all.flatMap((activity) => typesOf(activity, { values: 'sent' }, { values: 'received' }));
  const spellings = new Map<string, number>();
  for (const { name, handler } of all)
    for (const each of new Set([name, handler])) spellings.set(each, (spellings.get(each) ?? 0) + 1);

  const signaturesOf = ({ name, stem, handler, description, required, contract }: Named<Callable>): string[] => {
    const output = required === false ? `Partial<${stem}Output>` : `${stem}Output`;
    const keys = new Set([name, ...(spellings.get(handler) === 1 ? [handler] : [])]);
    return [...keys].flatMap((key) => [
      ...docComment(description),
      `${keyOf(key)}: { input: ${stem}Input; output: ${output}${contract.calling ? "; calling: 'temporal'" : ''} };`,
    ]);
  };
  const table = (name: string, isHook: boolean): string[] => {
    const members = all.filter(({ contract }) => (contract.kind === 'hook') === isHook);
    return block(`interface ${name} {`, members.flatMap(signaturesOf), '}').split('\n');
  };
  return moduleOf([
    BANNER,
    "import type {} from 'riser-host/workflow';",
    await declare(wanted),
    block("declare module 'riser-host/workflow' {", [...table('Activities', false), ...table('Hooks', true)], '}'),
  ]);
}

function withStems<Activity extends TypedActivity>(activities: readonly Activity[]): Named<Activity>[] {
  const stems = stemsOf(
    activities.map(({ name }) => name),
    SEPARATORS.typeScript,
  );
  return activities.map((activity) => ({ ...activity, stem: stems.get(activity.name)! }));
}

/** A name as the key of an interface or an object. */
function keyOf(name: string): string {
  if (name === '__proto__') return "['__proto__']";
  if (/^[A-Za-z_$][\w$]*$/.test(name)) return name;
  return JSON.stringify(name).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}

function typesOf(
  { stem, contract }: Named<TypedActivity>,
  input: Omit<DecoderSide, 'relay'>,
  output: Omit<DecoderSide, 'relay'>,
): TypeRequest[] {
  return [
    { name: `${stem}Input`, schema: contract.input, side: { ...input, relay: contract.relay } },
    { name: `${stem}Output`, schema: contract.output, side: { ...output, relay: contract.relay } },
  ];
}

/** Generated types are committed, so they list no allowed value of a secret. */
function withoutSecrets<Activity extends TypedActivity>(activity: Activity): Activity {
  return { ...activity, contract: maskContract(activity.contract) };
}

/** A client holds no secret's default, so it leaves such a field missing when an older host does not send it. */
function asPublished(activity: TypedActivity): TypedActivity {
  const [input, output] = [activity.contract.input, activity.contract.output].map(
    (schema) => schema && structuredClone(maskSchema(schema)),
  );
  for (const schema of allSchemasIn(output)) {
    if (!JSON.stringify(schema.default)?.includes(`"${MASK}"`)) continue;
    delete schema.default;
    schema['x-presence'] = 'explicit';
  }
  return { ...activity, contract: { ...activity.contract, input, output } };
}

/** The `contracts` of a client, after a constant for each definition, which many of them may hold. */
function contractsCode(activities: readonly TypedActivity[]): string[] {
  const constants = new Map<string, { name: string; code: string }>();
  const definitionCode = ([key, definition]: [string, Schema]): string => {
    const code = literal(definition);
    // Two definitions of one schema stay two objects, since its model tells them apart by identity.
    const { name } = remember(constants, `${literal(key)}${code}`, () => ({
      name: `schema${constants.size + 1}`,
      code,
    }));
    return `${keyOf(key)}:${name}`;
  };
  const schemaCode = (schema: Schema): string => {
    const { $defs, ...root } = schema as Keywords;
    if (!$defs) return literal(schema);
    return `{...${literal(root)},$defs:{${Object.entries($defs).map(definitionCode).join()}}}`;
  };
  const contracts = activities.map(({ name, contract: { calling, input, output, relay } }) => {
    // What an adopted worker returns is passed on as it is.
    const needed = calling ? {} : { input: needsWriter(input) ? input : undefined, output };
    const schemas = Object.entries(needed).flatMap(([role, schema]) =>
      schema === undefined ? [] : `${role}: ${schemaCode(withoutProse(schema))}`,
    );
    return `${keyOf(name)}: { ${[...schemas, `relay: ${relay}`].join(', ')} },`;
  });
  return [
    [...constants.values()].map(({ name, code }) => `const ${name} = ${code};`).join('\n'),
    block('const contracts: CallerContracts = {', contracts, '};'),
  ];
}

function withoutProse(schema: Schema): Schema {
  const copy = structuredClone(schema);
  for (const inner of allSchemasIn(copy)) {
    for (const keyword of ['title', 'description', 'examples']) delete inner[keyword];
  }
  return copy;
}

function block(opening: string, lines: readonly string[], closing: string): string {
  return [opening, ...lines.map((line) => `  ${line}`), closing].join('\n');
}

function moduleOf(sections: readonly string[]): string {
  return `${sections.filter((section) => section !== '').join('\n\n')}\n`;
}
