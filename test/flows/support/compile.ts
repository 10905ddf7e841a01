import { compileFolder } from '../../../src/flows/compiler/project.ts';
import { forwardTo, type StepCall } from '../../../src/flows/interpreter/environment.ts';
import { type Ending, Run } from '../../../src/flows/interpreter/run.ts';
import { parseValue, textOf } from '../../../src/flows/json.ts';
import { decodeInput } from '../../../src/flows/runs/flow-input.ts';
import type { Activity } from '../../../src/plugins/plugin.ts';
import { readSchema } from '../../../src/schema/read.ts';
import { Project } from '../../support/project.ts';
import type { Json } from '../../support/riser.ts';

const text = { type: 'string' };
const record = (properties: object, required: string[] = []) => ({ type: 'object', required, properties });

function declare(name: string, input?: object, output?: object, defaults = {}): [string, Activity] {
  const [inputSchema, outputSchema] = [input, output].map((each) => each && readSchema(each, { origin: 'authored' }));
  const contract = { input: inputSchema, output: outputSchema, relay: false, raw: false, private: false };
  return [name, { name, handler: name, contract, startToCloseMs: 30_000, attempts: 3, declaredAt: {}, ...defaults }];
}

/** Of an adopted worker. */
function positional(name: string, prefixItems: object[], minItems: number, output?: object): [string, Activity] {
  const [, activity] = declare(
    name,
    { type: 'array', minItems, ...(prefixItems.length > 0 && { prefixItems }) },
    output,
  );
  return [name, { ...activity, contract: { ...activity.contract, calling: 'temporal', relay: true } }];
}

const card = record({
  id: text,
  votes: { type: 'integer' },
  price: { type: 'number' },
  tags: { type: 'array', items: text },
  few: { type: 'array', items: { type: 'number' }, maxItems: 10 },
  owner: { type: ['object', 'null'], properties: { name: text } },
  parent: { $ref: '#' },
});

const catalog = {
  service: 'shop',
  encoded: new Set(['hidden']),
  activities: new Map([
    positional('hidden', [], 0),
    declare('Echo'),
    declare('Undo'),
    declare('Fail'),
    declare('orders.Charge'),
    positional('pay', [text, { type: 'integer' }, record({ note: text })], 2, text),
    positional('sum', [{ type: 'array', items: { type: 'integer' } }], 1),
    positional('ping', [], 0),
    declare(
      'Save',
      record({ title: text, votes: { type: 'integer' }, parts: { type: 'array', items: record({ n: text }) } }, [
        'title',
      ]),
      card,
    ),
    declare('Get', undefined, card, { startToCloseMs: 5000, heartbeatMs: 2000, attempts: 7 }),
    declare('Rate', record({ stars: { type: 'integer', maximum: 5 }, mood: { enum: ['glad', 'sad'] } })),
    declare('Store', record({ file: { type: 'string', format: 'binary' } })),
    declare(
      'Wrap',
      record({ card: record({ title: text }, ['title']), spare: record({ title: text }, ['title']) }, ['card']),
    ),
    declare('Login', undefined, record({ user: text, token: { type: 'string', 'x-secret': true } })),
  ]),
  hooks: new Map([declare('Quote', record({ sku: text }, ['sku']), record({ cents: { type: 'integer' } }, ['cents']))]),
};

export function compileAll(flows: Record<string, string | object>) {
  const project = new Project(flows);
  try {
    return compileFolder(project.dir, catalog);
  } finally {
    project.remove();
  }
}

export function compile(flow: string | object) {
  return compileAll({ 'main.yaml': flow })[0]!;
}

export function programOf(flow: string | object, others: Record<string, object> = {}) {
  const { program, problems } = compileAll({ ...others, 'main.yaml': flow }).find(({ name }) => name === 'main')!;
  if (!program) throw new Error(problems.map(({ message }) => message).join('\n'));
  return program;
}

/** A flow whose one trigger, `t`, is a route. */
export function routed(steps: object, rest: object = {}) {
  return { triggers: { t: { route: { path: 'x' } } }, steps, ...rest };
}

export const plain = (value: unknown): Json => (value === undefined ? undefined : parseValue(textOf(value)));

/**
 * Interprets the plan of one trigger. Every activity echoes, but `Fail`, and any that is given `fail: true`. With
 * `answers`, a form or a wait gets the one under its label, or else times out at once.
 */
export async function interpret(
  flow: string | object,
  event: unknown = {},
  options: {
    trigger?: string;
    before?: (call: StepCall) => unknown;
    answers?: Record<string, object>;
    others?: Record<string, object>;
  } = {},
) {
  const { triggers } = programOf(flow, options.others);
  const { name, plan } = triggers.find((each) => each.name === options.trigger) ?? triggers[0]!;
  const calls: string[] = [];
  const inputs: Json[] = [];
  const replies: Json[] = [];
  const perform = async (call: StepCall) => {
    calls.push(call.isUndo ? `undo ${call.label}` : call.label);
    inputs.push(plain(call.input));
    await options.before?.(call);
    if (call.target.activity === 'Fail' || (!call.isUndo && plain(call.input)?.fail)) throw new Error('it broke');
    return call.input;
  };
  const run = new Run({
    id: 'run-1',
    decode: decodeInput,
    call: (call, listener) => forwardTo(perform(call), listener),
    now: Date.now,
    pause: async () => void calls.push('(pause)'),
    sleep: () => (options.answers ? Promise.resolve() : new Promise(() => {})),
    ask: async ({ label }) => {
      const values = options.answers?.[label];
      return { url: 'link', answer: values ? Promise.resolve(values) : new Promise(() => {}), close: () => !!values };
    },
    wait: async ({ label }) => options.answers?.[label] && { body: options.answers[label] },
    send: async ({ event, key, body }) => void inputs.push({ event, key, body: plain(body) }),
    reply: ({ body }) => void replies.push(plain(body)),
    resolve: (ref) => Promise.resolve(ref),
  });
  const ending = await new Promise<Ending>((onEnd) => run.start(plan, new Map([[name, event]]), onEnd));
  return {
    calls,
    inputs,
    replies,
    stop: ending.stop,
    result: ending.stop ? undefined : plain(ending.result),
    records: run.records,
  };
}
