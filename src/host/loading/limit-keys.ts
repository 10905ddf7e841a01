// Refuses a key that no input can have. All calls would share it, which is not what its author meant.
import { likelyMeant } from '../../common/nearest.ts';
import type { Location, Problem } from '../../common/problem.ts';
import type { Activity, Descriptor, Limits } from '../../plugins/plugin.ts';
import type { Schema } from '../../schema/contract.ts';
import { modelOf } from '../../schema/model/model.ts';
import { followPointer, type Step } from '../../schema/model/views.ts';

/** A key at the top of the descriptor need be in only one of the activities. */
export function keyProblems({ limits }: Descriptor, activities: readonly Activity[]): Problem[] {
  const problemsOf = (
    given: Limits | undefined,
    among: readonly Activity[],
    subject: string,
    at?: Location,
  ): Problem[] =>
    Object.entries({
      'throttle.key': given?.throttle?.key,
      'maxRunning.key': given?.maxRunning?.key,
      fairness: given?.fairness,
    }).flatMap(([name, pointer]) => {
      if (pointer === undefined || among.length === 0) return [];
      const gaps = among.map(({ contract }) => gapIn(contract.input, pointer));
      if (gaps.includes(undefined)) return [];
      const fields = gaps.flatMap((gap) => gap!.parents.flatMap(({ object }) => [...object.fields.keys()]));
      const meant = likelyMeant(gaps[0]!.key, fields);
      const remedy = meant ? `Did you mean the field "${meant}"?` : 'Point it at a field that the input declares.';
      return { ...at, message: `${name} is ${pointer}, which ${subject}`, remedy };
    });
  return [
    ...problemsOf(limits, activities, 'is in the input of no activity', limits?.declaredAt),
    ...activities.flatMap((each) =>
      problemsOf(each.limits, [each], `is not in the input of ${each.name}`, each.declaredAt),
    ),
  ];
}

/** The first part of a pointer that the schema drops. */
function gapIn(schema: Schema | undefined, pointer: string): Step | undefined {
  if (typeof schema !== 'object') return undefined;
  return followPointer(modelOf(schema).root, pointer, undefined).find(({ children }) => children.length === 0);
}
