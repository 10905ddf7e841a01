/*
 * A flow copies values from its event into steps and from step to step, and only some of those places have a contract.
 * So its run is masked twice: by position wherever a schema says so, and then by value, for all that the first pass hid.
 */
import type { RunDetail, RunHistory } from '../../client/runs.ts';
import type { Role, Schema } from '../../schema/contract.ts';
import { isObject } from '../../schema/json.ts';
import { modelOf } from '../../schema/model/model.ts';
import { MASK, maskValue, mayHaveSecrets, secretStrings } from '../../schema/secrets.ts';

/** Masking a shorter value wherever it occurs would garble the run. */
const SHORTEST_COPY = 4;

interface FlowStep {
  readonly name: string;
  readonly action: { readonly target?: { readonly activity: string }; readonly block?: { readonly steps: FlowStep[] } };
}

/** The parts of a flow run's argument that hold values, or say what they are. */
interface FlowArgument {
  readonly plan: { readonly trigger?: string; readonly event?: Schema; readonly steps: FlowStep[] };
  readonly variables: Readonly<Record<string, { readonly value?: unknown }>>;
  readonly failed?: { readonly trail: readonly ({ readonly label: string } & Partial<Record<Role, unknown>>)[] };
}

type MaskByContract = (value: unknown, activity: string, role: Role) => unknown;

/** The secrets that one reading of a flow's run has come across. */
export class FlowSecrets {
  readonly #found = new Set<string>();

  /** Masks by position, and remembers what it hid. */
  readonly mask = (schema: Schema | undefined, value: unknown): unknown => {
    if (!mayHaveSecrets(schema)) return value;
    for (const secret of secretStrings(modelOf(schema!).root, value)) this.#found.add(secret);
    return maskValue(schema, value);
  };

  /** Masks the event, and the steps' values that a failed unrecorded run carries. */
  maskArgument(argument: unknown, byContract: MaskByContract): unknown {
    if (!isFlowArgument(argument)) return argument;
    const { plan, failed } = argument;
    const variables = Object.entries(argument.variables).map(([name, parcel]) => [
      name,
      name === plan.trigger ? { ...parcel, value: this.mask(plan.event, parcel.value) } : parcel,
    ]);
    const trail = failed?.trail.map((mark) => {
      const activity = activityAt(mark.label, plan.steps) ?? '';
      const [input, output] = [byContract(mark.input, activity, 'input'), byContract(mark.output, activity, 'output')];
      return { ...mark, input, output };
    });
    return { ...argument, variables: Object.fromEntries(variables) as unknown, failed: failed && { ...failed, trail } };
  }

  /** Masks the copies of the secrets in a run's payloads and failures. */
  hideCopies<Shown extends RunHistory & Partial<RunDetail>>(shown: Shown): Shown {
    const secrets = [...this.#found].filter(({ length }) => length >= SHORTEST_COPY);
    if (secrets.length === 0) return shown;
    secrets.sort((a, b) => b.length - a.length);
    const hide = (value: unknown): unknown => withoutCopies(value, secrets);
    return {
      ...shown,
      input: hide(shown.input),
      result: hide(shown.result),
      failure: hide(shown.failure),
      pending: hide(shown.pending),
      history: shown.history.map((event) => ({ ...event, payload: hide(event.payload), failure: hide(event.failure) })),
      timeline: shown.timeline.map((step) => ({ ...step, failure: hide(step.failure) })),
    };
  }
}

function isFlowArgument(value: unknown): value is FlowArgument {
  return isObject(value) && isObject(value.plan) && Array.isArray(value.plan.steps) && isObject(value.variables);
}

/** A label is such as `send` or `outer[2].inner`. */
function activityAt(label: string, steps: readonly FlowStep[]): string | undefined {
  let action: FlowStep['action'] | undefined = { block: { steps: [...steps] } };
  for (const name of label.replaceAll(/\[\d+\]/g, '').split('.')) {
    action = action?.block?.steps.find((step) => step.name === name)?.action;
  }
  return action?.target?.activity;
}

function withoutCopies(value: unknown, secrets: readonly string[]): unknown {
  if (typeof value === 'string') return secrets.reduce((text, secret) => text.replaceAll(secret, MASK), value);
  if (typeof value === 'number' || typeof value === 'bigint') return secrets.includes(String(value)) ? MASK : value;
  if (Array.isArray(value)) return value.map((item) => withoutCopies(item, secrets));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, withoutCopies(member, secrets)]));
}
