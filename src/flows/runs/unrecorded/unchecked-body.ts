/*
 * Parsing is most of what a large body costs. So if a run begins by handing its whole body to an activity, it starts
 * before the body is checked, and the plugin's thread checks it on the parse that the handler needs anyway.
 *
 * That thread can only accept a body. After any failure, and for anything else that reads it, the main thread decodes it
 * like any other. If it is refused then, no handler has run, and the run and its call are neither counted nor recorded.
 */
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../../common/json.ts';
import type { BodyCheck } from '../../../plugins/threads/protocol.ts';
import { jsonOf, Raw, textOf, unwrap } from '../../json.ts';
import { isLocalActivity, needsOf, type Plan, type Tree } from '../../plan.ts';

/** To a run, it is the decoded body. One that is refused reads as null. */
export class UncheckedBody extends Raw {
  readonly sent: Uint8Array;
  /** Unset until `check` has been called. */
  refusal: Error | undefined;
  readonly #schema: string | undefined;
  readonly #decode: () => unknown;
  #decoded: unknown;

  constructor(sent: Uint8Array, schema: string | undefined, decode: () => unknown) {
    super(sent);
    this.sent = sent;
    this.#schema = schema;
    this.#decode = decode;
  }

  override get json(): Uint8Array | string {
    this.check();
    return jsonOf(this.#decoded);
  }

  override get value(): unknown {
    this.check();
    return unwrap(this.#decoded);
  }

  /** Decodes it on this thread, once, and gives `refusal`. */
  check(): Error | undefined {
    try {
      if (this.#decoded === undefined) this.#decoded = this.#decode();
    } catch (error) {
      this.#decoded = null;
      this.refusal = error as Error;
    }
    return this.refusal;
  }

  /** How a thread makes an input from `sent`. Undefined unless it is the input or a field of it, and is still unchecked. */
  checkFor(input: unknown): BodyCheck | undefined {
    if (this.#decoded !== undefined) return undefined;
    if (input === this) return { schema: this.#schema };
    if (input instanceof Raw || !isObject(input)) return undefined;
    const field = Object.keys(input).find((key) => input[key] === this);
    if (field === undefined) return undefined;
    return { schema: this.#schema, within: { field, json: textOf({ ...input, [field]: null }) } };
  }
}

/** Whether nothing happens in a run until a handler of this host has been given the body, or a map with it. */
export function beginsWithBody({ steps, trigger }: Plan): boolean {
  const names = new Set(steps.map(({ name }) => name));
  const [first, ...others] = steps.filter((step) => !needsOf(step).some((name) => names.has(name)));
  if (!first || others.length > 0 || first.when || first.loop || first.action.kind !== 'activity') return false;
  if (first.tolerant || steps.some(({ isFailureHandler }) => isFailureHandler)) return false;
  const { target, input, undo } = first.action;
  const isBody = (tree: Tree): boolean => 'path' in tree && isDeepStrictEqual(tree.path, [trigger, 'body']);
  const hasBody = 'fields' in input.tree ? input.tree.fields.some(([, field]) => isBody(field)) : isBody(input.tree);
  return hasBody && isLocalActivity(target) && target.writeBy === undefined && !undo;
}
