import type { PluginContext } from '../author/context.ts';
import { isNonRetryable } from '../author/errors.ts';
import { formatDuration } from '../quantities.ts';
import type { PluginModule } from './plugin-module.ts';
import type { Inspection, Question } from './protocol.ts';
import { faultOf } from './thrown.ts';

/** A `describe` that fails or hangs leaves its thread alive, since that may be serving calls. */
export async function inspect(
  module: PluginModule,
  question: Question | undefined,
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
