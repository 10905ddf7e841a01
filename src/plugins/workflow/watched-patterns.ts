// A search by a regular expression is one call into the engine, so no time check runs until it is over.
//
// Node can cut a script off. That is safe when the script is entered and left within one synchronous call, unlike the
// SDK's own limit (see time-checks.ts). It takes a thread each time, so only a search that could last is run that way.
import type * as Vm from 'node:vm';

/** Fewer steps than this take milliseconds. */
const MOST_UNWATCHED_STEPS = 1e7;
const MOST_PATTERNS_KEPT = 1000;

/** `test` and `matchAll` go through `exec`, and the methods of strings through the symbols. */
const SEARCHES = ['exec', Symbol.match, Symbol.replace, Symbol.search, Symbol.split] as const;

type Search = (this: RegExp, subject: string, other?: unknown) => unknown;

export interface Watch {
  readonly limitMs: number;
  /** A watched search has ended, perhaps after a long time. */
  onEnd(): void;
  /** Gives the error to throw for a search that was cut off. */
  onOverrun(): Error;
}

const safeLengths = new Map<string, number>();
let isWatching = false;
let timer: { script: Vm.Script; context: { job?: () => unknown } } | undefined;

/** Puts a limit on every search in this context. */
export function watchPatterns(watch: Watch): void {
  const prototype = RegExp.prototype as unknown as Record<(typeof SEARCHES)[number], Search>;
  for (const name of SEARCHES) {
    const search = prototype[name];
    prototype[name] = function (given: unknown, other) {
      const subject = String(given);
      if (isWatching || subject.length <= safeLengthOf(this.source)) return search.call(this, subject, other);
      return watched(() => search.call(this, subject, other), watch);
    };
  }
}

function safeLengthOf(source: string): number {
  let length = safeLengths.get(source);
  if (length === undefined) {
    if (safeLengths.size >= MOST_PATTERNS_KEPT) safeLengths.clear();
    safeLengths.set(source, (length = safeLength(source)));
  }
  return length;
}

/**
 * The longest text on which a pattern is surely quick. Each choice doubles the steps, and each repetition multiplies
 * them by the text's length, as does the place where a match starts. A repeated group has no such bound.
 */
function safeLength(source: string): number {
  let choices = 0;
  let repetitions = 0;
  for (let at = 0; at < source.length; at++) {
    const character = source[at]!;
    if (character === ')' && ['*', '+', '{'].includes(source[at + 1]!)) return 0;
    if (character === '?' || character === '|') choices++;
    else if (character === '*' || character === '+' || character === ',') repetitions++;
  }
  return (MOST_UNWATCHED_STEPS / 2 ** choices) ** (1 / (repetitions + 1)) - 1;
}

function watched(job: () => unknown, watch: Watch): unknown {
  const { script, context } = (timer ??= newTimer());
  context.job = job;
  isWatching = true;
  try {
    return script.runInContext(context, { timeout: watch.limitMs, displayErrors: false });
  } catch (error) {
    const wasCutOff = (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT';
    throw wasCutOff ? watch.onOverrun() : error;
  } finally {
    isWatching = false;
    context.job = undefined;
    watch.onEnd();
  }
}

/** The SDK lends the sandbox its thread's own `URL`, whose `Function` is the one way from here to Node's modules. */
function newTimer(): NonNullable<typeof timer> {
  const outside = (URL.constructor as FunctionConstructor)('return process')() as NodeJS.Process;
  const { Script, createContext } = outside.getBuiltinModule('node:vm');
  return { script: new Script('job()'), context: createContext() };
}
