// Reads and checks a trigger's `maxRunning` and `debounce`.
import * as z from 'zod';
import { isObject } from '../../common/json.ts';
import { formatDuration } from '../../common/quantities.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { count, duration } from '../../plugins/descriptor/format.ts';
import { namesIn, type TriggerLimits, type Value } from '../plan.ts';
import { keyed, type Problems } from '../problems.ts';
import type { Declaration } from '../triggers/trigger.ts';
import type { Names } from './names.ts';
import { checkKeyShape, compileValue } from './values.ts';

const calls = count(1).max(1000, 'must be at most 1000');

const key = z
  .string('must be one expression. Join several parts with +, as in "t.body.shop + \'/\' + t.body.order"')
  .optional()
  .describe("An expression over the trigger's event. Without it, all its runs count together.");

const maxRunning = keyed({
  calls: calls.default(1).describe('How many runs with one key go on at once. Default: 1.'),
  key,
  overlap: z
    .enum(['queue', 'skip', 'cancel'], 'must be queue, skip or cancel')
    .default('queue')
    .describe('One more run waits, is skipped, or cancels the oldest. Default: queue.'),
});

const debounce = keyed({
  period: duration.describe('A run starts once no event with its key has come for this long.'),
  key,
  maxWait: duration.optional().describe('A run starts at the latest this long after the first event of a burst.'),
});

/** For the flows' JSON Schema. */
export const LIMIT_FORMATS = {
  maxRunning: z.union([calls, maxRunning]).optional().describe('At most so many runs at once, in order of arrival.'),
  debounce: z.union([duration, debounce]).optional().describe('Only the last event of a burst gets its run.'),
};

/** What other tools call the keys. */
const SYNONYMS: Readonly<Record<keyof TriggerLimits, Readonly<Record<string, readonly string[]>>>> = {
  maxRunning: {
    calls: ['runs', 'limit', 'max', 'concurrency'],
    key: ['by', 'group'],
    overlap: ['mode', 'policy', 'strategy', 'onFull', 'whenFull', 'onLimit', 'then', 'queue', 'skip', 'cancel'],
  },
  debounce: {
    period: ['wait', 'delay', 'for', 'per', 'window', 'duration'],
    key: ['by', 'group'],
    maxWait: ['timeout', 'max', 'maxDelay'],
  },
};

export type WrittenLimits = Partial<Record<keyof TriggerLimits, unknown>>;

interface LimitedTrigger extends Pick<Declaration, 'refusedLimits' | 'patienceMs'> {
  readonly name: string;
  readonly isRecorded: boolean;
  readonly writtenLimits: WrittenLimits;
}

/** The remedy for a key of a trigger that belongs to one of its limits. */
export function limitKeyRemedy(stray: string): string | undefined {
  if (stray === 'concurrency' || stray === 'singleton') return 'Did you mean "maxRunning"?';
  if (stray === 'throttle')
    return 'A throttle belongs to an activity, in its plugin.yaml. A trigger has maxRunning and debounce.';
  if (stray === 'key') return 'Move key inside maxRunning or debounce.';
  if (Object.hasOwn(maxRunning.shape, stray)) return `Move ${stray} inside maxRunning.`;
  return Object.hasOwn(debounce.shape, stray) ? `Move ${stray} inside debounce.` : undefined;
}

/** A limit that has a problem is left out. */
export function compileLimits(trigger: LimitedTrigger, names: Names, problems: Problems): TriggerLimits {
  const pathOf = (...keys: string[]): Path => ['triggers', trigger.name, ...keys];
  const refuse = (path: Path, message: string, remedy: string): undefined => {
    problems.add(path, { code: 'invalid-option', message, remedy });
  };

  const read = <Terms>(limit: keyof TriggerLimits, format: z.ZodType<Terms>, short: z.ZodType): Terms | undefined => {
    const written = trigger.writtenLimits[limit];
    const path = pathOf(limit);
    if (written === undefined) return undefined;
    const reason = trigger.refusedLimits?.[limit];
    if (reason) return refuse(path, `${limit} cannot hold here: ${reason}`, `Remove ${limit}.`);
    if (!trigger.isRecorded)
      return refuse(path, `${limit} holds over all hosts, so its runs must be recorded`, 'Remove recorded: false.');
    if (isObject(written)) return problems.parse(format, written, path, { forKey: (stray) => synonym(limit, stray) });
    if (problems.parse(short, written, path) === undefined) return undefined;
    return format.parse({ [limit === 'debounce' ? 'period' : 'calls']: written });
  };

  const keyOf = (limit: keyof TriggerLimits, source: string | undefined): Value | undefined => {
    const path = pathOf(limit, 'key');
    if (source === undefined) return undefined;
    if (trigger.refusedLimits?.key)
      return refuse(path, `a key means nothing here: ${trigger.refusedLimits.key}`, 'Remove key.');
    if (source.startsWith('/')) {
      const meant = trigger.name + source.replaceAll('/', '.');
      return refuse(path, "a trigger's key is an expression, and no JSON Pointer", `Write one such as ${meant}.`);
    }
    const { value, shape } = compileValue(source, path, names, problems);
    checkKeyShape(shape, path, problems);
    const other = namesIn(value).find((name) => name !== trigger.name);
    if (other === undefined) return value;
    return refuse(path, `the key is needed before any step runs, and it reads ${other}`, `Read only ${trigger.name}.`);
  };

  const running = read('maxRunning', maxRunning, calls);
  const burst = read('debounce', debounce, duration);
  if (burst?.maxWait !== undefined && burst.maxWait < burst.period)
    refuse(pathOf('debounce', 'maxWait'), 'maxWait is shorter than period', 'Make it longer, or remove it.');
  if (burst && burst.period >= (trigger.patienceMs ?? Infinity)) {
    const message = `every caller would give up after ${formatDuration(trigger.patienceMs!)}, which cancels its run`;
    refuse(pathOf('debounce'), message, 'Give the route a longer timeout, or outlivesCaller: true.');
  }
  return {
    ...(running && { maxRunning: { ...running, key: keyOf('maxRunning', running.key) } }),
    ...(burst && { debounce: { periodMs: burst.period, maxWaitMs: burst.maxWait, key: keyOf('debounce', burst.key) } }),
  };
}

function synonym(limit: keyof TriggerLimits, stray: string): string | undefined {
  const [meant] = Object.entries(SYNONYMS[limit]).find(([, others]) => others.includes(stray)) ?? [];
  return meant && `Did you mean "${meant}"?${meant === 'overlap' ? ' It is queue, skip or cancel.' : ''}`;
}
