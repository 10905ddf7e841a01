// A gateway writes a base with its subtypes as the base and a union, marked `x-subtypes`. The union refuses no request that
// the base takes, fails no answer, and drops nothing that the base keeps. Proving that again for a recursive family is
// beyond the checker, so the bases are judged in full, and the subtypes only by what plainly changes for a caller.
import type { Schema } from '../contract.ts';
import { allSchemasIn } from '../keywords.ts';
import { type Finding, findingOf } from './finding.ts';

/** The rules by which a field of a subtype is lost, or holds something else. */
const PLAIN_BREAKS: ReadonlySet<string> = new Set(['field-removed', 'type', 'nullable', 'required', 'tagged-branch']);

type Compare = (before: Schema | undefined, after: Schema | undefined) => Finding[];

export function compareWithSubtypes(
  before: Schema | undefined,
  after: Schema | undefined,
  compare: Compare,
): Finding[] {
  const [was, is] = [withoutSubtypes(before), withoutSubtypes(after)];
  const found = compare(was, is);
  if (was === before) {
    const message = 'The fields of subtypes were added.';
    return is === after ? found : [...found, findingOf('', 'field-added', 'additive', message)];
  }
  const identityOf = ({ path, rule }: Finding): string => `${rule} ${path}`;
  const known = new Set(found.map(identityOf));
  const counts = (finding: Finding): boolean => finding.verdict !== 'breaking' || PLAIN_BREAKS.has(finding.rule);
  return [...found, ...compare(before, after).filter((finding) => counts(finding) && !known.has(identityOf(finding)))];
}

/** The schema itself, if it has none. */
function withoutSubtypes(schema: Schema | undefined): Schema | undefined {
  if (!allSchemasIn(schema).some((each) => each['x-subtypes'])) return schema;
  const copy = structuredClone(schema);
  for (const holder of allSchemasIn(copy).filter((each) => each['x-subtypes'])) {
    for (const keyword of Object.keys(holder)) if (keyword !== 'allOf') delete holder[keyword];
  }
  return copy;
}
