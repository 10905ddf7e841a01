// Puts the values in the place of a failed run's `ReleasedRef`s, so that its retry has none. It runs in a helper thread.
import type { StoreAccess } from '../../../store/open.ts';
import type { Outcome } from '../../interpreter/outcomes.ts';
import type { KeptValue, Progress, UndoCall } from '../../interpreter/resumption.ts';
import { asText, bytesOf, parseValue, textOf, unwrap } from '../../json.ts';
import { type SentRef, valueOf } from '../large-values-thread.ts';
import type { RunArgument } from '../recorded/protocol.ts';
import type { FailedRun } from '../retry/planner.ts';

export async function withoutReleasedRefs(run: FailedRun, store: StoreAccess): Promise<FailedRun> {
  const texts = [run.argument, run.outcomes ?? '[]'].map(asText);
  if (!texts.some((text) => /"(?:stored|pieces)":/.test(text))) return run;
  const [argument, outcomes] = texts.map(parseValue) as [RunArgument, Outcome[]];

  const fill = async <Key extends string>(
    holder: { readonly [Name in Key]?: KeptValue } | undefined,
    key: Key,
  ): Promise<void> => {
    const ref = holder?.[key];
    if (!ref || 'json' in ref || 'value' in ref) return;
    const value = unwrap(await valueOf({ ref: ref as SentRef, store }));
    Object.assign(holder, { [key]: { value } });
  };
  const fillInputs = async (calls: readonly UndoCall[] = []): Promise<void> => {
    for (const call of calls) await fill(call, 'input');
  };
  const { variables, failed, retry } = argument;
  for (const name of Object.keys(variables)) await fill(variables, name);
  await fill(failed, 'whole');
  await fill(retry, 'progress');
  const progress = retry && (retry.progress as { value: Progress }).value;
  for (const [, step] of progress?.steps ?? []) await fill(step, 'value');
  for (const { calls } of progress?.undos ?? []) await fillInputs(calls);
  for (const outcome of outcomes) {
    await fill(outcome, 'output');
    await fill(outcome.forRetry, 'items');
    await fill(outcome.forRetry, 'value');
    await fillInputs(outcome.forRetry?.undos);
  }
  return { argument: bytesOf(textOf(argument)), outcomes: run.outcomes && bytesOf(textOf(outcomes)) };
}
