import * as z from 'zod';
import { isObject } from '../../common/json.ts';
import { MAX_NAME_BYTES, nameFault } from '../../common/temporal-names.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { count, duration, flag, mapping, priority, schema, text } from '../../plugins/descriptor/format.ts';
import { keyed } from '../problems.ts';
import { FIELD_SETTINGS } from '../triggers/form/fields.ts';
import { TRIGGER_KINDS } from '../triggers/kinds.ts';
import { LIMIT_FORMATS, limitKeyRemedy } from './limits.ts';

const value = z.unknown().optional();
const expression = z.union([z.string(), z.number(), z.boolean()], 'must be an expression');
const temporalName = text.refine(
  (name) => !nameFault(name),
  `must have 1 to ${MAX_NAME_BYTES} bytes, and no control character`,
);

const address = {
  queue: temporalName.optional().describe('The task queue of any Temporal worker, which is called with plain JSON.'),
  calling: z
    .literal('temporal', 'must be temporal')
    .optional()
    .describe("Calls queue.name with plain JSON, in place of backplane's envelope. queue implies it."),
};

const retry = keyed({
  attempts: count(1).optional().describe("The first included. Default: the activity's, else 3."),
  initialInterval: duration.optional().describe('The wait after the first attempt. Default: 1s.'),
  maxInterval: duration.optional().describe('The longest wait. Default: 30s.'),
  backoff: z.number('must be a number').min(1, 'must be at least 1').optional().describe('Default: 2.'),
});

const reply = keyed({
  status: expression.optional().describe('Default: 200.'),
  headers: value.describe('A map of header names to text.'),
  body: value.describe('Sent as JSON. Text is sent as it is when the headers give a content-type.'),
  file: value.describe('In place of body: an upload, base64 text, or { base64, name, type }. Its bytes are sent.'),
  stream: z
    .enum(['sse', 'ndjson'], 'must be sse or ndjson')
    .optional()
    .describe('Makes the body one item of a stream.'),
  event: expression.optional().describe("A server-sent event's name."),
  id: expression.optional().describe("A server-sent event's id."),
});

const form = keyed({
  ...FIELD_SETTINGS,
  title: expression.optional(),
  description: expression.optional().describe('Stands above the fields.'),
  details: value.describe('Labels and their expressions, which are shown as text above the fields.'),
  afterwards: expression.optional().describe('Is shown once the answer has been taken.'),
  timeout: duration.optional().describe('After this the run goes on, with answered false.'),
  notify: keyed({ activity: temporalName, ...address, input: value })
    .optional()
    .describe('Is called once the form is open. Its input reads the link as <step>.url.'),
});

const event = text
  .regex(/^(')?[\w.:-]{1,100}\1$/, 'must be a name of up to 100 letters, digits, . _ : and -, and no expression')
  .describe("The event's name.");
const key = expression.describe("Tells this event from others of its name, such as an order's id.");

const wait = keyed({
  event,
  key,
  schema: schema.optional().describe('A JSON Schema of the body, or the path of one.'),
  timeout: duration.optional().describe('After this the run goes on, with arrived false.'),
});

const send = keyed({ event, key, body: value.describe('Default: {}.') });

/** The keys of the mappings that a step may hold. */
export const STEP_PARTS: ReadonlyMap<string, object> = new Map(
  Object.entries({ retry: retry.shape, reply: reply.shape, form: form.shape, wait: wait.shape, send: send.shape }),
);

/** What other tools call the keys of a step. */
const STEP_SYNONYMS = new Map([
  ['timeout', 'startToClose'],
  ['if', 'when'],
  ['needs', 'after'],
  ['dependsOn', 'after'],
  ['with', 'input'],
  ['args', 'input'],
  ['taskQueue', 'queue'],
]);

const stepKeys = {
  description: text.optional(),
  activity: temporalName.optional().describe('An activity of this host, or service.Name on another task queue.'),
  ...address,
  kind: z
    .enum(['activity', 'workflow'], 'must be activity or workflow')
    .optional()
    .describe('On another queue: a workflow runs as a child.'),
  flow: text.optional().describe('A flow of this project that has a call trigger.'),
  input: value.describe('The input of the activity or the flow. Every string in it is a CEL expression.'),
  reply: reply.optional().describe("Answers a route's caller."),
  firstOf: z
    .array(z.unknown(), 'must be a list')
    .min(1, 'needs a value')
    .optional()
    .describe('The first value that is neither closed nor skipped.'),
  sleep: z
    .string('must be a time with its unit, such as 10s, or an expression')
    .optional()
    .describe('Parks the run for a time, such as 10m, or for an expression that gives one.'),
  form: form.optional().describe('Parks the run until somebody answers a page.'),
  wait: wait.optional().describe('Parks the run until an event comes.'),
  send: send.optional().describe('Sends an event to the run that waits for it.'),
  when: expression
    .optional()
    .describe('The step runs only if this is true. The steps that need it are skipped with it.'),
  after: z.array(text, 'must be a list of names').optional().describe('Steps or triggers to wait for.'),
  evenIfSkipped: flag.optional().describe('The step runs although a step that it needs was skipped.'),
  undo: temporalName.optional().describe('The activity that takes this step back if the run fails.'),
  undoInput: value.describe("Default: the step's output."),
  retry: retry.optional(),
  startToClose: duration.optional().describe("How long one attempt may take. Default: the activity's, else 30s."),
  heartbeat: duration.optional().describe('How long an attempt may go without a heartbeat.'),
  priority: priority.optional().describe("Among calls that wait, 1 goes first and 5 last. Default: the activity's."),
  infra: flag.optional().describe('Provisioning: it runs at the bake only, and its value is frozen.'),
  forEach: value.describe('A list or a map. The step runs once for each item.'),
  as: text.optional().describe("The item's name. Default: item. Its position is <as>Index."),
  concurrency: count(1).max(100, 'must be at most 100').optional().describe('Items at a time. Default: 10.'),
  maxItems: count(1).max(10_000, 'must be at most 10000').optional().describe('More fail the run. Default: 1000.'),
  onError: z
    .enum(['fail', 'continue'], 'must be fail or continue')
    .optional()
    .describe('With continue, the run goes on if the step or an item fails.'),
  result: value.describe("The value of a group, or of one item of a loop's steps."),
};

export type WrittenStep = z.output<z.ZodObject<typeof stepKeys>> & { steps?: WrittenSteps };
export type WrittenSteps = Record<string, WrittenStep>;

const steps: z.ZodType<WrittenSteps> = z.lazy(() => z.record(z.string(), step, 'must be a mapping of names to steps'));
const step = keyed({
  ...stepKeys,
  steps: steps.optional().describe("A group of steps or, with forEach, a loop's body."),
});

const input = mapping
  .optional()
  .describe('Expressions that the bake evaluates. They supply settings of the same name.');

// oxlint-disable-next-line typescript/explicit-function-return-type -- the type of a flow is inferred from this
function flowFormatWith<Trigger extends z.ZodType>(trigger: Trigger) {
  return keyed({
    $schema: text.optional().describe('For editors: where this JSON Schema is.'),
    description: text.optional().describe('What the flow is for.'),
    triggers: z.record(z.string(), trigger, 'must be a mapping of names to triggers').optional(),
    hook: text.optional().describe('In place of triggers: binds this hook, and names its input req.'),
    runtime: z.enum(['temporal', 'direct'], 'must be temporal or direct').optional().describe('Goes with hook.'),
    steps: steps.optional().describe('By name. A step waits for what its expressions read, and for its after.'),
    onFailure: steps.optional().describe('Steps that run after the undos of a failed run. They can read failure.'),
    result: value.describe("What answers a hook's call, or another flow's."),
    history: value.describe("The platform's setting for its direct runtime. Riser does not read it."),
    editor: value.describe('Kept for visual editors. Riser does not read it.'),
  });
}

/** A trigger's settings are read later, by its kind, once it is known which of them its input supplies. */
export const flowFormat = flowFormatWith(
  keyed({
    ...Object.fromEntries([...TRIGGER_KINDS.keys()].map((kind) => [kind, value])),
    description: text.optional(),
    input,
    maxRunning: value,
    debounce: value,
  }),
);

export type WrittenFlow = z.output<typeof flowFormat>;

export function flowJsonSchema(): object {
  const kinds = [...TRIGGER_KINDS].map(([kind, { format, shorthand }]) => {
    const settings = shorthand ? z.union([text, format.partial()]) : format.partial();
    return [kind, settings.optional().describe(format.description ?? '')] as const;
  });
  const format = flowFormatWith(
    keyed({ ...Object.fromEntries(kinds), description: text.optional(), input, ...LIMIT_FORMATS }),
  );
  return z.toJSONSchema(format.meta({ title: 'Riser flow' }), { io: 'input', target: 'draft-7' });
}

/** The remedy for an unknown key of `holder`, the step or the trigger at `path`. */
export function strayKeyRemedy(key: string, holder: unknown, path: Path): string | undefined {
  const isTrigger = path.length === 2 && path[0] === 'triggers';
  if (!isObject(holder) || !(isTrigger || path.at(-2) === 'steps' || path.at(-2) === 'onFailure')) return undefined;
  const partOf = (name: string): object | undefined =>
    isTrigger ? TRIGGER_KINDS.get(name)?.format.shape : STEP_PARTS.get(name);
  const home = Object.keys(holder).find((name) => Object.hasOwn(partOf(name) ?? {}, key));
  if (home !== undefined) return `Move ${key} inside ${home}.`;
  if (isTrigger) return limitKeyRemedy(key);
  const meant = STEP_SYNONYMS.get(key);
  return meant && `Did you mean "${meant}"?`;
}
