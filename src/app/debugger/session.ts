// Shows every plugin's thread to one debugger as a single target.
//
// Each thread has an inspector of its own, and a reload replaces it. Chrome cannot attach to Node's threads at all. So
// what the debugger sets up, such as a breakpoint by URL, is sent to every thread and to each new one before it runs.
// The ids of scripts, objects and frames get the thread's number, and a command goes to the thread that its ids name.
// When several threads are paused, the debugger sees one at a time.

type Params = Record<string, unknown>;

export interface Message {
  readonly id?: number;
  readonly method?: string;
  readonly params?: Params;
  readonly result?: Params;
  readonly error?: { readonly code: number; readonly message: string };
}

type Answer = Pick<Message, 'result' | 'error'>;

const TEXT_IDS = new Set(['scriptId', 'objectId', 'callFrameId', 'uniqueId', 'uniqueContextId', 'breakpointId']);
const CONTEXT_IDS = new Set(['executionContextId', 'contextId']);
const CONTEXTS_PER_THREAD = 10_000;

/** Commands that hold for later threads too, unless they name something of one thread. */
const SETTING = /^(?:Debugger|Runtime|Console)\.(?:enable|disable|set(?!ReturnValue))/;
const SETS_BREAKPOINT = /^Debugger\.set(?:BreakpointByUrl|InstrumentationBreakpoint)$/;
const FOR_EVERY_THREAD = /^(?:Debugger\.pause|Runtime\.(?:releaseObjectGroup|discardConsoleEntries))$/;
const NOT_NEEDED = /^(?:NodeWorker|NodeRuntime|Target)\.|^Runtime\.runIfWaitingForDebugger$/;

const NO_THREAD: Answer = { error: { code: -32_000, message: 'The thread has ended, or no plugin is running' } };

export class DebuggedThread {
  readonly number: number;
  /** Its own id for each breakpoint that all threads have. */
  readonly breakpoints = new Map<string, string>();
  readonly contexts: Params[] = [];
  readonly #send: (message: Message) => void;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #nextId = 1;

  constructor(number: number, send: (message: Message) => void) {
    this.number = number;
    this.#send = send;
  }

  /** `onAnswer` is called in order with the thread's events. */
  ask(method: string, params: Params | undefined, onAnswer: (answer: Answer) => void = () => {}): void {
    this.#waiting.set(this.#nextId, onAnswer);
    this.#send({ id: this.#nextId++, method, params });
  }

  answered({ id, result, error }: Message): void {
    this.#waiting.get(id!)?.({ result: this.outward(result), error });
    this.#waiting.delete(id!);
  }

  ended(): void {
    for (const onAnswer of this.#waiting.values()) onAnswer(NO_THREAD);
  }

  /** With ids as the debugger knows them. */
  outward(params: Params | undefined): Params | undefined {
    const shared = (id: string): string | undefined => [...this.breakpoints].find(([, own]) => own === id)?.[0];
    return mapIds(params, (id, key) => {
      if (typeof id === 'number') return this.number * CONTEXTS_PER_THREAD + id;
      return (key === 'breakpointId' ? shared(id) : undefined) ?? `${this.number}-${id}`;
    }) as Params | undefined;
  }
}

export class DebugSession {
  readonly #toDebugger: (message: Message) => void;
  readonly #threads = new Map<number, DebuggedThread>();
  /** In order. A breakpoint's key is its id. */
  readonly #settings = new Map<string, Message>();
  /** The debugger has been told of the first. */
  readonly #paused = new Map<DebuggedThread, Message>();
  #lastPaused: DebuggedThread | undefined;
  #count = 0;

  constructor(toDebugger: (message: Message) => void) {
    this.#toDebugger = toDebugger;
  }

  addThread(send: (message: Message) => void): DebuggedThread {
    const thread = new DebuggedThread(++this.#count, send);
    this.#threads.set(thread.number, thread);
    for (const [breakpointId, setting] of this.#settings) {
      this.#apply(thread, breakpointId, setting, ({ result }) => {
        for (const location of (result?.locations ?? []) as Params[])
          this.#toDebugger({ method: 'Debugger.breakpointResolved', params: { breakpointId, location } });
      });
    }
    thread.ask('Runtime.runIfWaitingForDebugger', undefined);
    return thread;
  }

  removeThread(thread: DebuggedThread): void {
    this.#threads.delete(thread.number);
    thread.ended();
    this.#resumed(thread);
    for (const { id, uniqueId } of thread.contexts) {
      const params = { executionContextId: id, executionContextUniqueId: uniqueId };
      this.#toDebugger({ method: 'Runtime.executionContextDestroyed', params });
    }
  }

  fromThread(thread: DebuggedThread, message: Message): void {
    if (message.id !== undefined) return thread.answered(message);
    const event = { method: message.method, params: thread.outward(message.params) };
    if (event.method === 'Debugger.resumed') return this.#resumed(thread);
    if (event.method === 'Runtime.executionContextCreated') thread.contexts.push(event.params!.context as Params);
    if (event.method !== 'Debugger.paused') return this.#toDebugger(event);
    // Node stops a thread that has waited for the debugger at its first line, which is not the author's.
    if (event.params?.reason === 'Break on start') return thread.ask('Debugger.resume', undefined);
    this.#paused.set(thread, event);
    if (this.#paused.size === 1) this.#showPause();
  }

  fromDebugger({ id, method = '', params }: Message): void {
    const answer = (given: Answer): void => this.#toDebugger({ id, ...given });
    if (NOT_NEEDED.test(method)) return answer({ result: {} });
    const breakpointId = String(params?.breakpointId);
    if (method === 'Debugger.removeBreakpoint' && this.#settings.delete(breakpointId)) {
      // A thread may not have answered the command that set it, and answers in order.
      for (const thread of this.#threads.values())
        thread.ask('Runtime.getIsolateId', undefined, () =>
          thread.ask(method, { breakpointId: thread.breakpoints.get(breakpointId) }),
        );
      return answer({ result: {} });
    }

    let named: number | undefined;
    const inward = mapIds(params, (each) => {
      named = typeof each === 'number' ? Math.floor(each / CONTEXTS_PER_THREAD) : Number.parseInt(each);
      return typeof each === 'number' ? each % CONTEXTS_PER_THREAD : each.slice(each.indexOf('-') + 1);
    }) as Params | undefined;
    if (named === undefined && (SETTING.test(method) || FOR_EVERY_THREAD.test(method)))
      return void this.#askAll({ method, params }).then(answer);
    const [first] = this.#threads.keys();
    const likeliest = this.#lastPaused && this.#threads.has(this.#lastPaused.number) ? this.#lastPaused.number : first;
    const thread = this.#threads.get(named ?? likeliest ?? 0);
    if (thread) thread.ask(method, inward, answer);
    else answer(NO_THREAD);
  }

  async #askAll(command: Message): Promise<Answer> {
    const key = `shared-${++this.#count}`;
    if (SETTING.test(command.method!)) this.#settings.set(key, command);
    const asked = [...this.#threads.values()].map(
      (thread) => new Promise<Answer>((resolve) => this.#apply(thread, key, command, resolve)),
    );
    const answers = (await Promise.all(asked)).filter((each) => each !== NO_THREAD);
    const [first = { result: {} }] = answers;
    if (first.error) this.#settings.delete(key);
    if (first.error || !SETS_BREAKPOINT.test(command.method!)) return first;
    return { result: { breakpointId: key, locations: answers.flatMap(({ result }) => result?.locations ?? []) } };
  }

  #apply(thread: DebuggedThread, key: string, { method, params }: Message, onAnswer: (answer: Answer) => void): void {
    thread.ask(method!, params, (answer) => {
      const id = answer.result?.breakpointId;
      if (typeof id === 'string' && id.startsWith(`${thread.number}-`))
        thread.breakpoints.set(key, id.slice(id.indexOf('-') + 1));
      onAnswer(answer);
    });
  }

  #resumed(thread: DebuggedThread): void {
    const [shown] = this.#paused.keys();
    this.#paused.delete(thread);
    if (thread !== shown) return;
    this.#toDebugger({ method: 'Debugger.resumed', params: {} });
    this.#showPause();
  }

  #showPause(): void {
    const [next] = this.#paused;
    if (!next) return;
    [this.#lastPaused] = next;
    this.#toDebugger(next[1]);
  }
}

/** A copy of a message's parameters, with each id that belongs to a thread changed. */
function mapIds(value: unknown, change: (id: string | number, key: string) => string | number, key = ''): unknown {
  if (typeof value === 'string') return TEXT_IDS.has(key) ? change(value, key) : value;
  if (typeof value === 'number') return CONTEXT_IDS.has(key) ? change(value, key) : value;
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value))
    return value.map((each) => mapIds(each, change, key === 'hitBreakpoints' ? 'breakpointId' : key));
  // The `value` of a remote object or of an argument is the program's own data.
  const holdsData = 'type' in value || key === 'arguments' || key === 'newValue';
  const members = Object.entries(value).map(([name, member]: [string, unknown]) => [
    name,
    name === 'value' && holdsData
      ? member
      : mapIds(member, change, key === 'context' && name === 'id' ? 'contextId' : name),
  ]);
  return Object.fromEntries(members);
}
