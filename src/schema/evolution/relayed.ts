// Two marks in a gateway's schema say how it differs from a plainer one, in a way that breaks no caller. Proving that again
// for a recursive family or a large union is beyond the checker, so it compares the plainer schemas.
//
// - `x-subtypes`: a base with the union of its subtypes, which refuses no request that the base takes, fails no answer,
//   and drops nothing that the base keeps.
// - `x-unchecked`: a request's schema without a format or a pattern, which takes all that it would take with them.
import type { JsonObject } from '../../common/json.ts';
import type { Schema } from '../contract.ts';
import { allSchemasIn, type Keywords } from '../keywords.ts';
import { compiles } from '../reading/foreign-patterns.ts';
import { type Finding, findingOf } from './finding.ts';

/** The rules by which a field of a subtype is lost, or holds something else. */
const PLAIN_BREAKS: ReadonlySet<string> = new Set(['field-removed', 'type', 'nullable', 'required', 'tagged-branch']);

type Compare = (before: Schema | undefined, after: Schema | undefined) => Finding[];

/** Bases are judged in full, and subtypes only by what plainly changes for a caller. */
export function compareRelayed(before: Schema | undefined, after: Schema | undefined, compare: Compare): Finding[] {
  const [was, is] = [before, after].map((schema) => changedAt('x-subtypes', schema, keepBase));
  const found = compareChecked(was, is, compare);
  // Subtypes that have become too many to describe still keep their fields.
  if (marked('x-subtypes', after).some((holder) => holder.additionalProperties)) return found;
  if (was === before) {
    const message = 'The fields of subtypes were added.';
    return is === after ? found : [...found, findingOf('', 'field-added', 'additive', message)];
  }
  const identityOf = ({ path, rule }: Finding): string => `${rule} ${path}`;
  const known = new Set(found.map(identityOf));
  const counts = (finding: Finding): boolean => finding.verdict !== 'breaking' || PLAIN_BREAKS.has(finding.rule);
  return [...found, ...compare(before, after).filter((finding) => counts(finding) && !known.has(identityOf(finding)))];
}

function compareChecked(before: Schema | undefined, after: Schema | undefined, compare: Compare): Finding[] {
  const checked = marked('x-unchecked', before).length > 0 ? after : changedAt('x-unchecked', after, restoreChecks);
  const found = compare(before, checked);
  if (checked === after) return found;
  if (found.some(({ verdict }) => verdict === 'breaking')) return compare(before, after);
  return [...found, findingOf('', 'format', 'ordered', 'Some formats or patterns are no longer checked.')];
}

function keepBase(holder: JsonObject): void {
  for (const keyword of Object.keys(holder)) if (keyword !== 'allOf') delete holder[keyword];
}

function restoreChecks(holder: JsonObject): void {
  const { format, pattern } = holder['x-unchecked'] as JsonObject;
  if (typeof format === 'string') holder.format = format;
  if (typeof pattern === 'string' && compiles(pattern, '')) holder.pattern = pattern;
  delete holder['x-unchecked'];
}

function marked(mark: keyof Keywords, schema: Schema | undefined): JsonObject[] {
  return allSchemasIn(schema).filter((each) => each[mark]);
}

/** A copy with each marked subschema changed, or the schema itself if it has none. */
function changedAt(
  mark: keyof Keywords,
  schema: Schema | undefined,
  change: (holder: JsonObject) => void,
): Schema | undefined {
  if (marked(mark, schema).length === 0) return schema;
  const copy = structuredClone(schema);
  marked(mark, copy).forEach(change);
  return copy;
}
