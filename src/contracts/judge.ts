// The part of the gate that needs the checker. It is loaded only when a contract differs from its newest revision.
import { type JsonObject, someLeaf } from '../common/json.ts';
import type { Problem } from '../common/problem.ts';
import { type Contract, type Role, roleOf, type Schema } from '../schema/contract.ts';
import { isLarge, withoutDigits } from '../schema/digits.ts';
import { addsField, compareContracts, type ContractOptions, hasField } from '../schema/evolution/compare.ts';
import {
  type Comparison,
  describeEvidence,
  describeFinding,
  type Finding,
  findingOf,
  remedyInCode,
  summarize,
  unproven,
  type Verdict,
} from '../schema/evolution/finding.ts';
import { allSchemasIn, type Keywords, schemasReached, subschemasOf } from '../schema/keywords.ts';
import { modelOf } from '../schema/model/model.ts';
import { distinctTypes } from '../schema/model/node.ts';
import { lineFinder, type Whereabouts } from './finding-lines.ts';
import { asDeclared, type Recorded, revealed, type Revision, splitAtLastBreak } from './revision.ts';

const FINDINGS_SHOWN = 10;

const ROLES = ['input', 'output'] as const;

/** These are about missing fields, on which a digest has the effect that its value has. */
const ABSENCE_RULES = ['default', 'absence', 'zero'];

const UNKNOWN_VALUE = 'Only one version lists a secret value, and contracts/ keeps just its digest.';

/** A finding, with the newest revision that it holds for. */
export interface RevisionFinding extends Finding {
  readonly revision: number;
}

interface Judgement {
  readonly verdict: Verdict;
  readonly findings: readonly RevisionFinding[];
}

/** What the gate says of a contract that is not an activity's newest. A rollback has no verdict. */
export interface Review {
  readonly verdict?: Verdict;
  readonly problems: readonly Problem[];
  readonly notes: readonly string[];
}

interface Revealed {
  readonly contract: Contract;
  /** The subschemas that list a value of which only the digest is known. */
  readonly unknown: Record<Role, ReadonlySet<JsonObject>>;
}

/** `rolledBackTo` is the number of the revision that has this very contract. */
export function judgeChange(
  contract: Contract,
  revisions: readonly Revision[],
  rolledBackTo: number | undefined,
  whereabouts?: Whereabouts,
): Review {
  const newest = revisions.at(-1)!;
  const target = revisions.find(({ revision }) => revision === rolledBackTo);
  if (target) return { problems: [], notes: [describeRollback(target, contract, newest)] };
  const judgement = judgeContract(contract, revisions, { places: true });
  const { activity } = newest;
  return {
    verdict: judgement.verdict,
    problems: problemsWith(activity, judgement, whereabouts),
    notes: notesOn(activity, judgement),
  };
}

/** Compares a contract with every revision since the last accepted break. */
export function judgeContract(
  contract: Contract,
  revisions: readonly Revision[],
  options?: ContractOptions,
): Judgement {
  const { superseded, binding } = splitAtLastBreak(revisions);
  const distinct = [...new Map(binding.map((revision) => [revision.checksum, revision])).values()];
  const [newest, ...older] = distinct.sort((a, b) => b.revision - a.revision);
  if (!newest) return { verdict: 'ordered', findings: [] };

  const found = compareRecorded(newest, asDeclared(contract), options).findings.map((finding) => ({
    ...(asReserved(finding, newest.contract, superseded) ?? finding),
    revision: newest.revision,
  }));
  // What is merely ordered against an older revision was said when its successor was recorded.
  const breaks = new Set(found.filter(isBreak).map(identityOf));
  for (const recorded of older) {
    for (const finding of compareRecorded(recorded, asDeclared(contract), options).findings.filter(isBreak)) {
      if (!breaks.has(identityOf(finding))) found.push({ ...finding, revision: recorded.revision });
      breaks.add(identityOf(finding));
    }
  }
  return summarize(found);
}

/** Why a breaking version is refused, with the command that would let it through. */
function problemsWith(
  activity: string,
  { findings }: Judgement,
  whereabouts: Whereabouts = { declaredAt: {} },
): Problem[] {
  const breaks = findings.filter(isBreak);
  const shown = breaks.slice(0, FINDINGS_SHOWN);
  const accept = `If callers may break: riser contracts accept ${activity} --reason "..."`;
  const more = breaks.length > shown.length ? `\`riser contracts diff ${activity}\` shows all ${breaks.length}. ` : '';
  const lineOf = lineFinder(whereabouts);
  return shown.map((finding, index) => {
    const { location, isInCode } = lineOf(finding);
    const remedy = isInCode ? remedyInCode(finding) : finding.remedy;
    return {
      ...location,
      message: [
        `${activity} breaks callers of revision ${finding.revision}: ${describeFinding(finding)}`,
        ...describeEvidence(finding),
      ].join('\n  '),
      remedy: index < shown.length - 1 ? remedy : `${remedy}\n  ${more}${accept}`,
    };
  });
}

function notesOn(activity: string, { verdict, findings }: Judgement): string[] {
  if (verdict !== 'ordered') return [];
  const ordered = findings.filter((finding) => finding.verdict === 'ordered');
  return [`${activity} has ordered changes: update every host before callers rely on them. ${listed(ordered)}`];
}

/** Says what callers lose. Nothing here may stand in the way of a rollback, not even a fault in the checker. */
function describeRollback(target: Revision, contract: Contract, newest: Revision): string {
  const headline = `${target.activity} is rolled back from revision ${newest.revision} to ${target.revision}.`;
  try {
    const { findings } = compareRecorded(newest, asDeclared(contract), { witnesses: false });
    const losses = findings.filter(isBreak);
    return `${headline} Callers of revision ${newest.revision} ${losses.length > 0 ? `lose: ${listed(losses)}` : 'lose nothing.'}`;
  } catch (error) {
    return `${headline} What callers lose could not be worked out: ${String(error)}`;
  }
}

function listed(findings: readonly Finding[]): string {
  const shown = findings.slice(0, FINDINGS_SHOWN).map(describeFinding).join(' ');
  return findings.length > FINDINGS_SHOWN ? `${shown} And ${findings.length - FINDINGS_SHOWN} more.` : shown;
}

function isBreak({ verdict }: Finding): boolean {
  return verdict === 'breaking';
}

function identityOf({ role, path, rule }: Finding): string {
  return `${role} ${path} ${rule}`;
}

/** A field that an accepted break removed may not come back under its old name. */
function asReserved(finding: Finding, newest: Contract, superseded: readonly Revision[]): Finding | undefined {
  const { role, path, written } = finding;
  if (role === undefined || superseded.length === 0 || !addsField(finding, newest[role])) return undefined;
  const former = superseded.findLast(({ contract }) => hasField(contract[role], path));
  if (!former) return undefined;
  const message = `The name is reserved: revision ${former.revision} had this field, which was then removed.`;
  return { role, ...findingOf(path, 'reserved-name', 'breaking', message), ...(written && { written }) };
}

/** `judgeChange` for a helper thread, since comparisons may be long. The contract and the revisions are JSON. */
export function review(
  contract: string,
  revisions: readonly string[],
  rolledBackTo: number | undefined,
  whereabouts?: Whereabouts,
): Review {
  return judgeChange(
    JSON.parse(contract) as Contract,
    revisions.map((revision) => JSON.parse(revision) as Revision),
    rolledBackTo,
    whereabouts,
  );
}

/** `compareContracts` for contracts of which either may be recorded, by as much as the two records tell. */
export function compareRecorded(older: Recorded, newer: Recorded, options?: ContractOptions): Comparison {
  const [was, is] = [roundedLike(older, newer), roundedLike(newer, older)];
  const [before, after] = [withValuesOf(was, is), withValuesOf(is, was)];
  const { findings } = compareContracts(before.contract, after.contract, options);
  const isBroken = (role: Role): boolean => findings.some((each) => each.role === role && isBreak(each));
  const doubts = ROLES.filter((role) => !isBroken(role)).flatMap((role) => doubtsAbout(role, before, after));
  return summarize([...findings, ...doubts]);
}

function roundedLike(recorded: Recorded, other: Recorded): Recorded {
  const mayBeRounded = !other.exact && (other.salt !== undefined || someLeaf(other.contract, isLarge));
  return mayBeRounded ? { ...recorded, contract: withoutDigits(recorded.contract) } : recorded;
}

function withValuesOf({ contract, salt }: Recorded, other: Recorded): Revealed {
  const [input, output] = ROLES.map((role) => {
    const schema = contract[role];
    if (salt === undefined || schema === undefined) return { schema, unknown: new Set<JsonObject>() };
    return revealed(schema, salt, other.contract[role] ?? true, other.salt);
  });
  return {
    contract: { ...contract, input: input!.schema, output: output!.schema },
    unknown: { input: input!.unknown, output: output!.unknown },
  };
}

/**
 * A digest may pass a pattern or a bound that its value fails, or the reverse. So where the writer of a payload lists
 * one, the reader must take any value there. Under a condition, neither more values nor fewer are safe to assume.
 */
function doubtsAbout(role: Role, before: Revealed, after: Revealed): Finding[] {
  const doubt = (path: string): Finding => ({ role, ...unproven(path, UNKNOWN_VALUE) });
  if ([before, after].some((side) => isUnderCondition(side.unknown[role], side.contract[role]))) return [doubt('')];
  const { contract, unknown } = roleOf(after.contract, role) === 'input' ? before : after;
  if (unknown[role].size === 0) return [];

  const model = modelOf(contract[role]!);
  const types = [...unknown[role]].map((schema) => {
    const node = model.nodeOf(schema);
    return [schema, [...distinctTypes(node.types), ...(node.nullable ? ['null'] : [])]] as const;
  });
  for (const [schema, type] of types) {
    for (const keyword of ['const', 'enum']) delete schema[keyword];
    schema.type = type;
  }
  return compareContracts(before.contract, after.contract, { witnesses: false })
    .findings.filter((each) => each.role === role && isBreak(each) && !ABSENCE_RULES.includes(each.rule))
    .map(({ path }) => doubt(path));
}

function isUnderCondition(schemas: ReadonlySet<JsonObject>, root: Schema | undefined): boolean {
  if (schemas.size === 0) return false;
  const { document } = modelOf(root!);
  const tests = allSchemasIn(root).flatMap((each: Keywords) => [each.not, each.if, each.contains, each.oneOf]);
  const tested = schemasReached(tests.flat(), (schema) => [...subschemasOf(schema), ...document.included(schema)]);
  return tested.some((schema) => schemas.has(schema));
}
