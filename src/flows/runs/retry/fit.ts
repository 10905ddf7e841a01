// For `--latest`: whether what the earlier runs have left fits the flow as it is now.
import { isFailure } from '../../../common/failure.ts';
import { getOwn, isObject } from '../../../common/json.ts';
import { decodePayload, type DecoderSpec } from '../../../plugins/threads/inside/codec.ts';
import type { Contract, Schema } from '../../../schema/contract.ts';
import type { EarlierStep, Progress } from '../../interpreter/resumption.ts';
import { valueIn } from '../../interpreter/value-refs.ts';
import { asText, bytesOf, parseValue, textOf } from '../../json.ts';
import { expressionsIn, inputsOf, itemNamesOf, type NestedStep } from '../../plan.ts';
import { valuesSchemaOf } from '../../triggers/form/fields.ts';
import { CannotRetry } from './progress.ts';
import { pathAt, type StepPaths, wordsFor } from './step-paths.ts';

export interface FlowEdit {
  readonly before: StepPaths;
  readonly now: StepPaths;
  /** Of the host's own activities, by name. */
  readonly contracts: ReadonlyMap<string, Contract>;
}

/** Gives the progress with its values as the flow's schemas now read them. */
export function fitProgress(progress: Progress, edit: FlowEdit): { progress: Progress; notes: string[] } {
  const { before, now } = edit;
  const notes = new Set<string>();
  const added = [...now.steps].filter(([path]) => !before.steps.has(path));
  const finished = new Set(progress.steps.filter(([, step]) => step.value ?? step.failure).map(([place]) => place));
  const reads = certainReads(now, finished);

  const steps = progress.steps.map(([place, earlier]) => {
    const path = pathAt(place);
    const step = now.steps.get(path);
    const isKept = finished.has(place);
    if (step && isKept) {
      checkLists(path, progress, edit);
      return [place, fitStep(path, earlier, step, reads.get(path) ?? [], edit)] as const;
    }
    if (step) return [place, earlier] as const;
    const [heir] = added.find(([, { action }]) => wordsFor(action) === earlier.action) ?? [];
    if (heir !== undefined && (isKept || earlier.isUnknown))
      throw new CannotRetry(
        `${path} is no longer in the flow, and ${heir} would be ${earlier.action} again; give the step its old name and place`,
      );
    notes.add(`${path} is no longer in the flow${heir === undefined ? '' : `, and ${heir} does not get its key`}`);
    return [place, earlier] as const;
  });
  return { progress: { ...progress, steps }, notes: [...notes] };
}

/** Gives the JSON as a schema reads it. `subject` names the value. */
export function decoded(
  json: string,
  spec: Pick<DecoderSpec, 'schema'> & Partial<DecoderSpec>,
  subject: string,
): string {
  if (spec.schema === undefined) return json;
  const whole = { role: 'input', relay: false, widensIntegers: false, ...spec } satisfies DecoderSpec;
  const outcome = decodePayload(JSON.stringify(whole), 'input', bytesOf(json), {});
  if (isFailure(outcome)) throw new CannotRetry(`${subject} does not fit the flow as it is now: ${outcome.message}`);
  return asText(outcome);
}

interface Read {
  readonly reader: string;
  readonly fields: readonly string[];
}

function fitStep(
  path: string,
  earlier: EarlierStep,
  step: NestedStep,
  reads: readonly Read[],
  edit: FlowEdit,
): EarlierStep {
  const { action } = step;
  const { value, failure } = earlier;
  if (wordsFor(action) !== earlier.action)
    throw new CannotRetry(
      `${path} has ended as ${earlier.action}, and is now ${wordsFor(action)}; a step that is to run needs a new name`,
    );
  if (failure && !(step.tolerant ?? step.loop?.tolerant))
    throw new CannotRetry(`the run went on from the failure of ${path}, which no longer has onError: continue`);
  if (!value) return earlier;

  const kept = 'json' in value ? value.json : textOf(valueIn(value));
  const subject = `the kept value of ${path}`;
  const withMember = (has: string, member: string, schema: Schema | undefined): string => {
    const whole = parseValue(kept) as Record<string, unknown>;
    const read = whole[has] ? parseValue(decoded(textOf(whole[member]), { schema }, subject)) : whole[member];
    return textOf({ ...whole, [member]: read });
  };
  let json: string;
  if (action.kind === 'form') json = withMember('answered', 'values', valuesSchemaOf(action.schema));
  else if (action.kind === 'wait') json = withMember('arrived', 'body', action.schema);
  else if (action.kind === 'activity') {
    const {
      output: schema,
      relay = false,
      raw = false,
    } = (!action.target.queue && edit.contracts.get(action.target.activity)) || {};
    json = decoded(kept, { schema, role: 'output', relay, widensIntegers: raw }, subject);
    const missing = reads.length > 0 && firstMissing(parseValue(json), reads);
    if (missing) throw new CannotRetry(`${subject} has no ${missing.fields.join('.')}, which ${missing.reader} reads`);
  } else return earlier;
  return { ...earlier, value: { json } };
}

/** Without the old lists, items are matched by position, which is right only for a list that is made as before. */
function checkLists(path: string, { isByPosition }: Progress, { before, now }: FlowEdit): void {
  const listsOf = ({ steps }: StepPaths): string => {
    const step = steps.get(path);
    return textOf(step ? [...step.within, step].map(({ loop }) => loop?.items.tree) : []);
  };
  if (isByPosition && path.includes('[') && listsOf(before) !== listsOf(now))
    throw new CannotRetry(
      `the list of ${path} has been edited, and the release that ran it did not record the old one`,
    );
}

/** By the path of the step that is read: the fields that a step yet to run reads, under no condition, and so fails without. */
function certainReads(paths: StepPaths, finished: ReadonlySet<string>): Map<string, Read[]> {
  const reads = new Map<string, Read[]>();
  for (const [reader, step] of paths.steps) {
    const isUncertain = [step, ...step.within].some(
      (each) => each.when ?? each.skipsWith ?? each.tolerant ?? each.isFailureHandler ?? each.loop?.tolerant,
    );
    if (isUncertain || finished.has(reader) || step.action.kind === 'firstOf') continue;
    for (const { tree } of inputsOf(step.action).flatMap(expressionsIn)) {
      const [name, ...fields] = 'path' in tree ? tree.path : [];
      const source = name && !itemNamesOf(step.loop).includes(name) && paths.resolve(name, step.within);
      if (source && !source.endsWith('[]')) reads.set(source, [...(reads.get(source) ?? []), { reader, fields }]);
    }
  }
  return reads;
}

function firstMissing(value: unknown, reads: readonly Read[]): Read | undefined {
  const member = (holder: unknown, field: string): unknown => (isObject(holder) ? getOwn(holder, field) : undefined);
  return reads.find(({ fields }) => fields.reduce(member, value) === undefined);
}
