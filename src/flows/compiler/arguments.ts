// The input of a step whose callee takes positional arguments: a plain Temporal worker's, or an adopted plugin's.
import { isObject } from '../../common/json.ts';
import type { Path } from '../../plugins/descriptor/document.ts';
import { mostArguments } from '../../schema/arguments.ts';
import { modelOf } from '../../schema/model/model.ts';
import type { Callee } from '../catalog.ts';
import type { ActivityAction } from '../plan.ts';
import type { Problems } from '../problems.ts';
import { checkFit, checkRequiredFields, withSecretFields } from './fit.ts';
import type { Names } from './names.ts';
import { DYN, parameterOf } from './shapes.ts';
import { compileValue, listOfValues } from './values.ts';

/**
 * A list that is written out is the arguments, and anything else is the only one. So their number is known here, and
 * never depends on a run's data.
 */
export function compileArguments(
  { target, activity }: Callee,
  written: unknown,
  path: Path,
  names: Names,
  problems: Problems,
): Pick<ActivityAction, 'target' | 'input'> {
  const schema = activity?.contract.input;
  const [least, most] = [schema === undefined ? 0 : modelOf(schema).root.rules.minItems, mostArguments(schema)];
  const isList = Array.isArray(written);
  const isNone = written === undefined || (most === 0 && isEmpty(written));
  const given: unknown[] = isList ? written : isNone ? [] : [written];

  const values = given.map((each, index) => {
    const at = isList ? [...path, index] : path;
    const typed = compileValue(each, at, names, problems);
    const wanted = index < most ? parameterOf(schema, index) : DYN;
    const subject = `argument ${index + 1} of ${target.activity}`;
    checkFit(typed.shape, wanted, subject, at, problems);
    checkRequiredFields(typed.shape, wanted, subject, at, problems);
    return typed;
  });
  if (given.length < least || given.length > most) {
    const [bound, count] = given.length < least ? ['at least ', least] : ['at most ', most];
    const taken = `${least === most ? '' : bound}${count} argument${count === 1 ? '' : 's'}`;
    const message = `${target.activity} takes ${taken}, and is given ${given.length}`;
    const remedy = `Write ${String(path.at(-1))} as the list of the arguments. One that is a list itself is [[1, 2]].`;
    problems.add(path, { code: given.length < least ? 'missing-field' : 'unknown-field', message, remedy });
  }
  const { value, shape } = listOfValues(values);
  return { target: withSecretFields(target, shape, DYN), input: value };
}

function isEmpty(written: unknown): boolean {
  return isObject(written) && Object.keys(written).length === 0;
}
