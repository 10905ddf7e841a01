import { type JsonObject, someLeaf } from '../common/json.ts';
import { type Contract, type Role, roleOf, type Schema } from '../schema/contract.ts';
import { isLarge, withoutDigits } from '../schema/digits.ts';
import { compareContracts } from '../schema/evolution/compare.ts';
import { type Comparison, type Finding, remedyFor, summarize } from '../schema/evolution/finding.ts';
import { allSchemasIn, type Keywords, subschemasOf } from '../schema/keywords.ts';
import { modelOf } from '../schema/model/model.ts';
import { distinctTypes } from '../schema/model/value-types.ts';
import { revealed } from './recorded-form.ts';
import type { Recorded } from './revision.ts';

const ROLES = ['input', 'output'] as const;

/** These are about missing fields, on which a digest has the effect that its value has. */
const ABSENCE_RULES = ['default', 'absence', 'zero'];

const UNKNOWN_VALUE = 'Not proven safe. Only one version lists a secret value, and contracts/ keeps just its digest.';

interface Opened {
  readonly contract: Contract;
  /** The subschemas that list a value of which only the digest is known. */
  readonly unknown: Record<Role, ReadonlySet<JsonObject>>;
}

/** `compareContracts` for contracts of which either may be recorded, by as much as the two records tell. */
export function compareRecorded(older: Recorded, newer: Recorded, options?: { witnesses: boolean }): Comparison {
  const [was, is] = [roundedLike(older, newer), roundedLike(newer, older)];
  const [before, after] = [opened(was, is), opened(is, was)];
  const { findings } = compareContracts(before.contract, after.contract, options);
  const isBroken = (role: Role): boolean => findings.some((each) => each.role === role && each.verdict === 'breaking');
  const doubts = ROLES.filter((role) => !isBroken(role)).flatMap((role) => doubtsAbout(role, before, after));
  return summarize([...findings, ...doubts]);
}

function roundedLike(recorded: Recorded, other: Recorded): Recorded {
  const mayBeRounded = !other.exact && (other.salt !== undefined || someLeaf(other.contract, isLarge));
  return mayBeRounded ? { ...recorded, contract: withoutDigits(recorded.contract) } : recorded;
}

function opened({ contract, salt }: Recorded, other: Recorded): Opened {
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
function doubtsAbout(role: Role, before: Opened, after: Opened): Finding[] {
  const doubt = (path: string): Finding => {
    const remedy = remedyFor('unproven', 'breaking');
    return { role, path, rule: 'unproven', verdict: 'breaking', message: UNKNOWN_VALUE, remedy };
  };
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
    .findings.filter((each) => each.role === role && each.verdict === 'breaking' && !ABSENCE_RULES.includes(each.rule))
    .map(({ path }) => doubt(path));
}

function isUnderCondition(schemas: ReadonlySet<JsonObject>, root: Schema | undefined): boolean {
  if (schemas.size === 0) return false;
  const { document } = modelOf(root!);
  const tests = allSchemasIn(root!).flatMap((each: Keywords) => [each.not, each.if, each.contains, each.oneOf]);
  const reached = new Set(tests.flat().filter((test) => typeof test === 'object'));
  for (const schema of reached) {
    if (schemas.has(schema)) return true;
    for (const inner of [...subschemasOf(schema), ...document.included(schema)]) {
      if (typeof inner === 'object') reached.add(inner);
    }
  }
  return false;
}
