import { formatDuration } from '../../../common/quantities.ts';
import { writeWithDigits } from '../../../schema/digits.ts';
import type { Context, DescribeContext, PluginContext } from '../../author/context.ts';
import { isNonRetryable } from '../../author/errors.ts';
import type { DescribeRequest, Inspection, Operation, Program } from '../protocol.ts';
import { BUNDLE_NAME, faultOf, mapStackTraces } from './thrown.ts';

type AnyFunction = (...args: unknown[]) => unknown;

/** A plugin's code, imported: the functions that it exports, by name. */
export class PluginModule {
  readonly #functions: ReadonlyMap<string, AnyFunction>;

  private constructor(functions: ReadonlyMap<string, AnyFunction>) {
    this.#functions = functions;
  }

  static async import({ bundle }: Program): Promise<PluginModule> {
    mapStackTraces(bundle.sourceMap);
    const code = `${bundle.code}\n//# sourceURL=${BUNDLE_NAME}`;
    const url = `data:text/javascript;base64,${Buffer.from(code).toString('base64')}`;
    const namespace = (await import(url)) as Record<string, unknown>;
    // A CommonJS module's exports arrive as the default export, and so does `export default { ... }`.
    const owners = [Object(namespace.default) as object, namespace];
    const functions = owners.flatMap((owner) =>
      Object.entries(owner)
        .filter((entry): entry is [string, AnyFunction] => typeof entry[1] === 'function')
        .map(([name, member]) => [name, owner === namespace ? member : member.bind(owner)] as const),
    );
    return new PluginModule(new Map(functions));
  }

  get exports(): string[] {
    return [...this.#functions.keys()];
  }

  /** The export with the activity's name, or else `handle`. The host has checked that there is one. */
  handlerOf({ handler }: Operation): (input: unknown, ctx: Context) => unknown {
    const handle = this.#functions.get('handle');
    return this.#functions.get(handler) ?? ((input, ctx) => handle?.(handler, input, ctx));
  }

  async setup(ctx: PluginContext): Promise<void> {
    await this.#functions.get('setup')?.(ctx);
  }

  /** The JSON text of what `describe` returns. */
  async describe(ctx: DescribeContext): Promise<string> {
    const description = (await this.#functions.get('describe')?.(ctx)) ?? null;
    // Only a schema may hold a bigint. One in the memo, which is read back as plain JSON, throws here.
    JSON.stringify((description as { memo?: unknown } | null)?.memo);
    return writeWithDigits(description);
  }

  async teardown(): Promise<void> {
    await this.#functions.get('teardown')?.();
  }
}

/** A `describe` that fails or hangs leaves its thread alive, since that may be serving calls. */
export async function inspect(
  module: PluginModule,
  question: DescribeRequest | undefined,
  ctx: PluginContext,
  secrets: readonly string[],
): Promise<Inspection> {
  const { exports } = module;
  if (!question) return { exports };

  const { timeoutMs, etag, memo } = question;
  const late = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const timedOut = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new Error(`describe did not finish within ${formatDuration(timeoutMs)}`));
      late.abort();
    }, timeoutMs);
  });
  try {
    const description = module.describe({ ...ctx, etag, memo, signal: late.signal });
    return { exports, described: await Promise.race([timedOut, description]) };
  } catch (thrown) {
    return { exports, failure: { ...faultOf(thrown, secrets), isFinal: isNonRetryable(thrown) } };
  } finally {
    clearTimeout(timer);
  }
}
