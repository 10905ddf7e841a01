import { fileURLToPath } from 'node:url';
import * as z from 'zod';
import { isObject } from '../../common/json.ts';
import { likelyMeant, nearest } from '../../common/nearest.ts';
import { byLocation, type Problem, Refusal } from '../../common/problem.ts';
import { DURATION, parseDuration, parseSize, SIZE } from '../../common/quantities.ts';
import type { Document } from './document.ts';

/** What `uses` can name, each with the keys that its own descriptor would have. */
const BUILT_INS = {
  openapi: { startTimeout: '30s' },
  // One thread means one session, which stays so that the server keeps its state and can announce changes.
  mcp: { startTimeout: '30s', threads: 1, resident: true, relearn: '5m' },
  grpc: { startTimeout: '30s' },
};

type BuiltIn = keyof typeof BUILT_INS;

const BUILT_IN_NAMES = Object.keys(BUILT_INS) as BuiltIn[];

/** The defaults that a value of `uses` brings to a descriptor. */
export function builtInKeys(uses: unknown): object {
  const name = BUILT_IN_NAMES.find((each) => each === uses);
  if (name === undefined) return {};
  const installed = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
  return {
    ...BUILT_INS[name],
    main: installed(`../../gateways/${name}/index.js`),
    configSchema: installed(`../../../schemas/gateways/${name}.schema.json`),
  };
}

const LEAST_MEMORY = '16MB';

export const duration = z
  .string('must be a time with its unit, such as 10s, 500ms or 1h30m')
  .regex(DURATION, { error: 'must be a time with its unit, such as 10s, 500ms or 1h30m', abort: true })
  .transform((text) => parseDuration(text) ?? 0)
  .refine((ms) => ms > 0, 'must be longer than zero');

const memory = z
  .string('must be a size with its unit, such as 128MB or 1GB')
  .regex(SIZE, { error: 'must be a size with its unit, such as 128MB or 1GB', abort: true })
  .transform((text) => parseSize(text) ?? 0)
  .refine((bytes) => bytes >= (parseSize(LEAST_MEMORY) ?? 0), `must be at least ${LEAST_MEMORY}`);

export const count = (least: number): z.ZodInt =>
  z.int('must be a whole number').min(least, `must be at least ${least}`);
export const text = z.string('must be text');
export const flag = z.boolean('must be true or false');
export const mapping = z.record(z.string(), z.unknown(), 'must be a mapping of keys to values');
export const schema = z.union(
  [z.string(), z.boolean(), mapping],
  'must be a JSON Schema, or the path of a file with one',
);

const retry = z.strictObject(
  { attempts: count(1).default(3).describe('How many times a durable call is tried, the first included.') },
  'must be a mapping, such as { attempts: 5 }',
);

const pointer = z
  .string('must be a JSON Pointer into the input, such as /customerId')
  .regex(/^(?:\/(?:[^/~]|~[01])*)+$/, 'must be a JSON Pointer into the input, such as /customerId');
const limitKey = pointer.optional().describe('A JSON Pointer into the input. Each of its values has its own limit.');

const throttle = z.strictObject(
  {
    calls: count(1).describe('How many calls may begin.'),
    per: duration.describe('In how long a time.'),
    key: limitKey,
  },
  'must be a mapping, such as { calls: 5, per: 1s }',
);

const maxRunning = z.strictObject(
  { calls: count(1).describe('How many calls may run at once.'), key: limitKey },
  'must be a number, or a mapping such as { calls: 1, key: /customerId }',
);

export const priority = z
  .int('must be a whole number from 1 to 5')
  .min(1, 'must be at least 1')
  .max(5, 'must be at most 5');

/** The keys that an activity has, and a descriptor for all its activities together. */
const limitKeys = {
  throttle: throttle.optional().describe('A rate over all hosts. Calls beyond it wait.'),
  maxRunning: z
    .preprocess((given) => (typeof given === 'number' ? { calls: given } : given), maxRunning)
    .optional()
    .describe('The most calls that run at once over all hosts. The others wait, in order of arrival.'),
  priority: priority.optional().describe('Among calls that wait, 1 goes first and 5 last. The default is 3.'),
  fairness: pointer.optional().describe('A JSON Pointer into the input. Calls that wait take turns by its value.'),
};

export type DeclaredLimits = z.output<z.ZodObject<typeof limitKeys>>;

/** A mapping from names to operations, each with these keys. */
function section<Keys extends z.ZodRawShape>(
  name: string,
  keys: Keys,
): z.ZodRecord<z.ZodString, z.ZodObject<Keys, z.core.$strict>> {
  const operation = z.strictObject(keys, 'must be a mapping, with keys such as input and output');
  return z.record(z.string(), operation, `must be a mapping of names to ${name}`);
}

const activities = section('activities', {
  description: text.optional().describe('What the activity does.'),
  input: schema.optional().describe('A JSON Schema, the path of one, or FILE.ts#export. Leave it out for plain JSON.'),
  output: schema.optional().describe('A JSON Schema, the path of one, or FILE.ts#export. Leave it out for plain JSON.'),
  startToClose: duration.prefault('30s').describe('How long one attempt may take, unless the caller says otherwise.'),
  heartbeat: duration.optional().describe('How long an attempt may go without calling ctx.heartbeat().'),
  retry: retry.prefault({}).describe('How a failed durable call is retried.'),
  ...limitKeys,
  raw: flag.default(false).describe('The handler takes and returns JSON bytes. Implies relay.'),
  relay: flag.optional().describe('Missing fields stay missing. By default only in a schema that comes from code.'),
  private: flag.default(false).describe('Only workflows may call it: it is not listed, bindable or on HTTP.'),
});

/** The options of an activity whose entry sets none. */
export function activityDefaults(): z.output<typeof activities.valueType> {
  return activities.valueType.parse({});
}

const contractKeys = activities.valueType.pick({ input: true, output: true, relay: true }).shape;

const workflows = section('workflows', {
  description: text.optional().describe('What the workflow does.'),
  ...contractKeys,
  expose: z
    .literal('activity', 'must be activity')
    .optional()
    .describe('Also list it as an activity, which callers run as a child workflow.'),
  startToClose: duration
    .prefault('30s')
    .describe('With expose: how long a run may take, unless its caller says otherwise.'),
  retry: retry.prefault({}).describe('With expose: how its callers retry a failed run.'),
});

const hooks = section('hooks', {
  description: text.optional().describe('What the plugin asks for.'),
  ...contractKeys,
  required: flag.default(false).describe('With nothing bound to it, a call fails. Otherwise it gives {}.'),
  timeout: duration.prefault('30s').describe('How long a call may take, unless the plugin says otherwise.'),
});

const triggers = section('triggers', {
  description: text.optional().describe('What it listens for.'),
  input: schema.optional().describe("A JSON Schema for a flow's with, or the path of one."),
  output: schema.optional().describe('A JSON Schema for what it fires with, or the path of one.'),
  relay: contractKeys.relay,
});

const SECTIONS = { activities, workflows, hooks, triggers };

export type Section = keyof typeof SECTIONS;
export type DeclaredSections = Pick<z.output<typeof descriptorFormat>, Section>;

/** The shape of `plugin.yaml`. The JSON Schema for editors is generated from it. */
export const descriptorFormat = z
  .strictObject(
    {
      $schema: text.optional().describe('For editors: where this JSON Schema is.'),
      name: text
        .regex(/^[^\s./\\][^/\\\n\r\t]{0,99}$/, 'must be up to 100 characters, with no slash and no leading dot')
        .optional()
        .describe("The plugin's name. Defaults to its folder's."),
      version: text.optional().describe("The plugin's own version, shown in listings and in the contract history."),
      description: text.optional().describe('What the plugin is for.'),
      main: text.optional().describe('The module with the handlers. Defaults to index.ts, .js, .mjs or .cjs.'),
      contracts: z
        .literal('types', 'must be types')
        .optional()
        .describe('Take the activities and their contracts from the code. It is the default when none is listed.'),
      calling: z
        .literal('temporal', 'must be temporal')
        .optional()
        .describe('Serve the code as a plain Temporal worker would.'),
      worker: text.optional().describe('With calling, in place of main: the program that calls Worker.create.'),
      workflowsPath: text.optional().describe('The module with the workflows. Defaults to workflows.ts.'),
      workflowInterceptors: z
        .array(text, 'must be a list of modules')
        .optional()
        .describe("With calling: the modules of the worker's interceptors.workflowModules."),
      ignoreModules: z
        .array(text, 'must be a list of modules')
        .optional()
        .describe("With calling: the worker's bundlerOptions.ignoreModules, which are empty in workflow code."),
      payloadConverter: text.optional().describe('With calling: the module that exports payloadConverter.'),
      failureConverter: text.optional().describe('With calling: the module that exports failureConverter.'),
      payloadCodec: text
        .optional()
        .describe('With calling: FILE#export of a codec, a list of them, or what makes either.'),
      enforce: flag
        .optional()
        .describe(
          'With calling: refuse payloads that do not fit the types, and drop unknown fields. With uses: as in its config.',
        ),
      uses: z
        .enum(BUILT_IN_NAMES, `must be one of ${BUILT_IN_NAMES.join(', ')}`)
        .optional()
        .describe('A built-in gateway, in place of main.'),
      prefix: text.optional().describe("Put before each activity's name, to settle a clash without touching code."),
      config: mapping.default({}).describe('Values for ctx.config. ${env:NAME} and ${file:PATH} are read at load.'),
      configSchema: schema.optional().describe('A JSON Schema for config, or the path of one.'),
      isolation: z
        .enum(['thread', 'process'], 'must be thread or process')
        .default('thread')
        .describe('Where the handlers run. A process also contains native crashes.'),
      threads: count(1).optional().describe('The most threads that it may use. Defaults to the number of cores.'),
      concurrency: count(1).default(1000).describe('The most calls that run at once, over all its threads.'),
      queue: count(0).default(1000).describe('The most direct calls that wait for their turn.'),
      ...limitKeys,
      memory: memory.prefault('512MB').describe('The JavaScript heap of each thread.'),
      startTimeout: duration
        .prefault('10s')
        .describe('How long import and setup may take together, and how long describe may take.'),
      relearn: duration.optional().describe('How often describe runs again. It always does on a reload.'),
      resident: flag.default(false).describe('Its threads stay when they have no calls.'),
      activities: activities
        .default({})
        .describe('The operations, by name. Each is handled by the export of that name.'),
      workflows: workflows.default({}).describe('The workflows that can be started, each an export of workflows.ts.'),
      hooks: hooks.default({}).describe('Operations that the plugin calls, and that a flow implements.'),
      triggers: triggers.default({}).describe('Listeners that start flows. Each is the export of that name.'),
    },
    'must be a mapping, with keys such as activities',
  )
  .meta({ title: 'Riser plugin descriptor' });

/** What `describe(ctx)` returns. */
export const describedFormat = z.strictObject(
  {
    activities: mapping,
    skipped: z
      .array(z.object({ operation: text, reason: text }), 'must be a list of { operation, reason }')
      .default([]),
    memo: z.unknown().optional(),
    etag: text.optional(),
  },
  'must be an object with the key activities',
);

/** Each of the described activities is read by itself, so that a faulty one does not cost the rest. */
export const describedActivitiesFormat = z.object({ activities });

const GROUPS = { retry, throttle, maxRunning };

/** The keys that the mapping at a path may have. */
export function keysAt(path: readonly PropertyKey[]): string[] {
  if (path.length === 0) return Object.keys(descriptorFormat.shape).filter((key) => key !== '$schema');
  // At the second place stands the name of an operation, which may be any.
  const group = path.length === 2 ? undefined : GROUPS[path.at(-1) as keyof typeof GROUPS];
  return Object.keys((group ?? SECTIONS[path[0] as Section].valueType).shape);
}

export function descriptorJsonSchema(): object {
  return z.toJSONSchema(descriptorFormat, {
    io: 'input',
    target: 'draft-7',
    // zod does not show what a `preprocess` takes.
    override: ({ zodSchema, jsonSchema }) => {
      if (zodSchema !== maxRunning) return;
      const { type, properties, required, additionalProperties } = jsonSchema;
      const mapped = { type, properties, required, additionalProperties };
      for (const key of Object.keys(mapped)) delete jsonSchema[key];
      jsonSchema.anyOf = [{ type: 'integer', minimum: 1 }, mapped];
    },
  });
}

type Issue = z.core.$ZodIssue;

/** What other tools call an activity's limits. */
const LIMIT_SYNONYMS = new Map([
  ['concurrency', 'maxRunning'],
  ['rateLimit', 'throttle'],
  ['rate', 'throttle'],
]);

const UNITS = /such as \d+([A-Za-z]+)/;
const PLAIN_WORD = /^(?:true|false|-?\d+(?:\.\d+)?)$/;

/** Reads a document by a format, or refuses it with every problem at its line. */
export function checkFormat<T>(format: z.ZodType<T>, value: unknown, document: Document): T {
  const result = format.safeParse(withNameChanged(value, '__proto__', PROTO_STAND_IN), { reportInput: true });
  if (result.success) return withNameChanged(result.data, PROTO_STAND_IN, '__proto__');
  const problems = result.error.issues.flatMap((issue) => {
    const path = issue.path.map((key) => (key === PROTO_STAND_IN ? '__proto__' : key));
    return problemsIn({ ...issue, path }, document);
  });
  throw new Refusal(problems.sort(byLocation));
}

/** zod drops the key `__proto__` in silence, so an operation of that name passes through it under this one. */
const PROTO_STAND_IN = '\0__proto__';

function withNameChanged<T>(value: T, from: string, to: string): T {
  if (!isObject(value)) return value;
  const changed = Object.keys(SECTIONS).flatMap((key) => {
    const entries = value[key];
    if (!isObject(entries) || !Object.hasOwn(entries, from)) return [];
    return [
      [key, Object.fromEntries(Object.entries(entries).map(([name, each]) => [name === from ? to : name, each]))],
    ];
  });
  return { ...value, ...(Object.fromEntries(changed) as object) };
}

function problemsIn(issue: Issue, document: Document): Problem[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({
      ...document.locate([...path, key]),
      message: `Unknown key "${key}"${path.length > 0 ? ` in ${path.join('.')}` : ''}`,
      remedy: keyRemedy(path.length === 2 ? (LIMIT_SYNONYMS.get(key) ?? key) : key, keysAt(path)),
    }));
  }
  const subject = path.length > 0 ? path.join('.') : 'The descriptor';
  return [{ ...document.locate(path), message: `${subject} ${issue.message}`, remedy: valueRemedy(issue) }];
}

export function keyRemedy(key: string, valid: string[]): string {
  const meant = likelyMeant(key, valid);
  if (meant !== undefined) return `Did you mean "${meant}"?`;
  return `The nearest valid key is "${nearest(key, valid)}". The keys here are ${valid.join(', ')}.`;
}

/**
 * What to do about a value that a format has refused. The issue must hold its input. Text is quoted only where it is a
 * number or a boolean, since any other may be a secret that was written in place of its reference.
 */
export function valueRemedy(issue: Issue): string {
  const key = issue.path.findLast((each) => typeof each === 'string') ?? 'it';
  const own = issue.code === 'custom' ? (issue.params?.remedy as string | undefined) : undefined;
  if (own !== undefined) return own;
  if (issue.input === undefined) return `Add the key ${key}.`;
  if (issue.input === null) return `Give ${key} a value, or remove it.`;
  return specificRemedy(issue) ?? `Change ${key} so that it ${asState(issue.message)}.`;
}

function specificRemedy(issue: Issue): string | undefined {
  const { input, message } = issue;
  const [, unit] = UNITS.exec(message) ?? [];
  if (unit && (typeof input === 'number' || typeof input === 'string') && Number(input) > 0) {
    return `Add its unit, as in ${input}${unit}.`;
  }
  if (issue.code === 'invalid_type') return typeRemedy(issue.expected, input);
  if (issue.code === 'too_small') {
    return Array.isArray(input) ? 'Add an item to the list.' : `Raise it to ${issue.minimum} or more.`;
  }
  if (issue.code === 'too_big' && typeof input === 'number') return `Lower it to ${issue.maximum} or less.`;
  const meant = typeof input === 'string' ? likelyMeant(input, choicesOf(issue)) : undefined;
  return meant && `Did you mean ${meant}?`;
}

function typeRemedy(expected: string, input: unknown): string | undefined {
  if (typeof input === 'object') return undefined;
  const written = typeof input === 'string' ? input : JSON.stringify(input);
  if (expected === 'array') return 'Put it in a list, between [ and ].';
  if (expected === 'string') return `Put it in quotes: "${written}".`;
  const isMeant = expected === (Number.isNaN(Number(written)) ? 'boolean' : 'number');
  return typeof input === 'string' && PLAIN_WORD.test(written) && isMeant
    ? `Write ${written} without quotes.`
    : undefined;
}

function choicesOf(issue: Issue): string[] {
  if (issue.code === 'invalid_union') return issue.errors.flat().flatMap(choicesOf);
  return issue.code === 'invalid_value' ? issue.values.map(String) : [];
}

/** `must be text` becomes `is text`. */
function asState(demand: string): string {
  return demand
    .replace(/^must be /, 'is ')
    .replace(/^needs /, 'has ')
    .replace(/^(?!is |has )/, 'meets the rule: it ');
}
