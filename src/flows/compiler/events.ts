// Checks each `send` step of a project against the waits for its event, which may be in any flow.
import { remember } from '../../common/memo.ts';
import type { FileDocument, Path } from '../../plugins/descriptor/document.ts';
import { maskSchema, mayHaveSecrets } from '../../schema/secrets.ts';
import { type Plan, stepsIn, type WaitAction, waitsIn } from '../plan.ts';
import { type FlowProblem, Problems, suggest } from '../problems.ts';
import { checkFit, checkRequiredFields, checkSecretsKept } from './fit.ts';
import { type Shape, shapeOfSchema } from './shapes.ts';

/** A `send` step as it is written. */
export interface WrittenSend {
  readonly event: string;
  readonly body: Shape;
  /** Of its `send` key. */
  readonly path: Path;
}

/** By the event's name. */
export type Waits = ReadonlyMap<string, readonly WaitAction[]>;

export function waitsOf(plans: readonly Plan[]): Waits {
  const waits = new Map<string, WaitAction[]>();
  for (const wait of new Set(plans.flatMap(({ steps }) => waitsIn(steps))))
    remember(waits, wait.event, () => []).push(wait);
  return waits;
}

/**
 * A body must fit one of the waits, as it must when it is sent, and all of them must mark its secrets. An event that
 * nothing waits for is only noted: the flow that does may be refused just now, or be on a newer host.
 */
export function checkSends(
  sends: readonly WrittenSend[],
  document: FileDocument,
  waits: Waits,
): { problems: FlowProblem[]; notes: string[] } {
  const problems = sends.flatMap((send) => problemsOf(send, waits.get(send.event) ?? [], document));
  const notes = sends
    .filter(({ event }) => !waits.has(event))
    .map(({ event, path }) => {
      const hint = waits.size > 0 ? `. ${suggest(event, waits.keys(), 'events')}` : '';
      return `the step ${String(path.at(-2))} will fail: no flow waits for the event ${event}${hint}`;
    });
  return { problems, notes };
}

/** Gives the plans' `send` steps the schemas by which a listing of the sender's run masks their bodies. */
export function markSentSecrets(plans: readonly Plan[], waits: Waits): void {
  for (const { action } of plans.flatMap(({ steps }) => stepsIn(steps))) {
    if (action.kind !== 'send') continue;
    const marking = (waits.get(action.event) ?? []).map(({ schema }) => schema!).filter(mayHaveSecrets);
    if (marking.length > 0) Object.assign(action, { secretsBy: marking.map(maskSchema) });
  }
}

function problemsOf(send: WrittenSend, waits: readonly WaitAction[], document: FileDocument): FlowProblem[] {
  const found = ({ schema }: WaitAction, checks: readonly (typeof checkFit)[]): FlowProblem[] => {
    const problems = new Problems(document);
    for (const check of checks)
      check(send.body, shapeOfSchema(schema), `the event ${send.event}`, [...send.path, 'body'], problems);
    return problems.all;
  };
  const misfits = waits.map((wait) => found(wait, [checkFit, checkRequiredFields]));
  if (misfits.every((each) => each.length > 0)) return misfits[0] ?? [];
  return waits.map((wait) => found(wait, [checkSecretsKept])).find((each) => each.length > 0) ?? [];
}
