// Compiles what a step calls: its activity, and its undo.
import { lazy } from '../../common/memo.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import type { Activity } from '../../plugins/plugin.ts';
import { mostArguments } from '../../schema/arguments.ts';
import { type Address, type Callee, calleeOf, type Catalog } from '../catalog.ts';
import type { ActivityAction, Attempts, Target, Value } from '../plan.ts';
import { FaultError, type Problems } from '../problems.ts';
import { compileArguments } from './arguments.ts';
import { checkRequiredFields, compileAs, missingFields, withSecretFields } from './fit.ts';
import type { WrittenStep } from './format.ts';
import { Names } from './names.ts';
import { BOOL, DYN, parameterOf, recordOf, type Shape, shapeOfSchema, unwritten } from './shapes.ts';
import type { CompileContext } from './triggers.ts';
import { type UndoInput, undoInputOf } from './undo-inputs.ts';

/** What `steps.<name>` is for a step that cannot go on after a failure. */
export const STATUS = recordOf({ skipped: BOOL });

export class CallCompiler {
  readonly #catalog: Catalog;
  readonly #problems: Problems;
  /** backplane lets a value that is passed whole lack fields, and its files must load as they are. */
  readonly #isPlatformFile: boolean;
  readonly #undoInputs: Map<Target, () => UndoInput>;

  /** `undoInputs` gains an entry for each undo. */
  constructor(
    { catalog, problems }: CompileContext,
    isPlatformFile: boolean,
    undoInputs: Map<Target, () => UndoInput>,
  ) {
    this.#catalog = catalog;
    this.#problems = problems;
    this.#isPlatformFile = isPlatformFile;
    this.#undoInputs = undoInputs;
  }

  call(name: string, written: WrittenStep, path: Path, names: Names): ActivityAction {
    const callee = this.#ofKind(written, this.#callee(written.activity!, written, [...path, 'activity']), path);
    const call = this.#inputOf(callee, written.input, [...path, 'input'], names);
    const action = { kind: 'activity', ...call, attempts: attemptsOf(written, callee.activity) } as const;
    if (written.undo === undefined) return action;
    return { ...action, undo: this.undo(name, written, path, names, this.outputOf(written)).undo };
  }

  undo(
    name: string,
    written: WrittenStep,
    path: Path,
    names: Names,
    output: Shape,
  ): Pick<ActivityAction, 'undo'> & Pick<Callee, 'activity'> {
    const undoer = this.#callee(written.undo!, written, [...path, 'undo']);
    if (written.undoInput === undefined)
      this.#checkDefaultUndo(written.activity ?? name, output, undoer, [...path, 'undo']);
    // The default input's types are not checked: an undo reads what it declares of the output, and the rest is dropped.
    const shape = (): Shape => (written.undoInput === undefined ? DYN : output);
    const withOutput = new Names(names).add(name, { shape, status: STATUS });
    const { calling, input } = undoer.activity?.contract ?? {};
    const byDefault = calling && mostArguments(input) === 0 ? [] : name;
    const undo = this.#inputOf(undoer, written.undoInput ?? byDefault, [...path, 'undoInput'], withOutput);
    const describe = (): UndoInput => undoInputOf(name, written, undoer, output, names, this.#problems);
    this.#undoInputs.set(undo.target, lazy(describe));
    return { undo, activity: undoer.activity };
  }

  /** Only the step can say that a name on another queue is a workflow's. */
  #ofKind({ kind }: WrittenStep, callee: Callee, path: Path): Callee {
    const { target, activity } = callee;
    if (kind === undefined) return callee;
    if (activity && (kind === 'workflow') !== (target.isWorkflow ?? false)) {
      const message = `${activity.name} of this host is no ${kind}`;
      this.#problems.add([...path, 'kind'], { code: 'invalid-option', message, remedy: 'Remove kind.' });
    }
    return kind === 'workflow' ? { ...callee, target: { ...target, isWorkflow: true } } : callee;
  }

  #checkDefaultUndo(source: string, output: Shape, { target, activity }: Callee, path: Path): void {
    if (this.#isPlatformFile) return;
    const { calling, input } = activity?.contract ?? {};
    const wanted = calling ? parameterOf(input, 0) : shapeOfSchema(input);
    for (const field of missingFields(unwritten(output), wanted)) {
      const message = `the input of ${target.activity} needs the field ${field}, which the output of ${source} can never have`;
      this.#problems.add(path, { code: 'missing-field', message, remedy: `Add an undoInput with ${field}.` });
    }
  }

  #inputOf({ target, activity }: Callee, written: unknown, path: Path, names: Names): { target: Target; input: Value } {
    if (target.calling ?? activity?.contract.calling) {
      return compileArguments({ target, activity }, written, path, names, this.#problems);
    }
    const wanted = shapeOfSchema(activity?.contract.input);
    const subject = `the input of ${target.activity}`;
    const { value, shape } = compileAs(written ?? {}, wanted, subject, path, names, this.#problems);
    if (!this.#isPlatformFile) checkRequiredFields(shape, wanted, subject, path, this.#problems);
    return { target: withSecretFields(target, shape, wanted), input: value };
  }

  #callee(name: string, address: Address, path: Path): Callee {
    const found = this.#problems.attempt(path, () => calleeOf(name, this.#catalog, address));
    return found ?? { target: { activity: name } };
  }

  /** A name that is unknown is reported where the step is compiled. */
  outputOf(written: WrittenStep): Shape {
    try {
      return shapeOfSchema(calleeOf(written.activity!, this.#catalog, written).activity?.contract.output);
    } catch (error) {
      if (error instanceof FaultError) return DYN;
      throw error;
    }
  }
}

/** The step's own setting wins, then the activity's, then the platform's. */
export function attemptsOf(step: WrittenStep, activity: Activity | undefined): Attempts {
  const { retry, startToClose, heartbeat, priority } = step;
  const initialMs = retry?.initialInterval ?? Math.min(1000, retry?.maxInterval ?? Infinity);
  return {
    startToCloseMs: startToClose ?? activity?.startToCloseMs ?? 30_000,
    heartbeatMs: heartbeat ?? activity?.heartbeatMs,
    count: retry?.attempts ?? activity?.attempts ?? 3,
    initialMs,
    maxMs: Math.max(retry?.maxInterval ?? 30_000, initialMs),
    backoff: retry?.backoff ?? 2,
    ...(priority && { priority }),
  };
}
