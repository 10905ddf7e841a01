import { hash, randomBytes, scryptSync } from 'node:crypto';
import { canonical, isObject, type JsonObject, someLeaf } from '../common/json.ts';
import { MASK } from '../common/masking.ts';
import { remember } from '../common/memo.ts';
import type { Contract, Schema } from '../schema/contract.ts';
import { isLarge, storeDigits, withDigits, withoutDigits } from '../schema/digits.ts';
import type { Verdict } from '../schema/evolution/finding.ts';
import { allSchemasIn } from '../schema/keywords.ts';
import { typeOfValue } from '../schema/model/node.ts';
import { mayHaveSecrets, replaceSecretValues, VALUE_KEYWORDS } from '../schema/secrets.ts';
import { withoutMarks } from '../schema/tolerance.ts';

/** Checksums by contract, since every load needs those of the contracts that are serving. */
const known = new WeakMap<Contract, string>();

/** One step in an activity's history: a new contract, a new owner, or its retirement. Plain JSON. */
export interface Revision {
  readonly activity: string;
  /** Counts from 1, without gaps. */
  readonly revision: number;
  /** An ISO 8601 time in UTC. */
  readonly recordedAt: string;
  /** The activity's owner from this revision on. */
  readonly plugin: string;
  readonly version?: string;
  /** Shared by the revisions that one version of a plugin brought. Absent on a retirement. */
  readonly release?: string;
  /** How the contract compares with those before it. Absent on a change of owner and on a retirement. */
  readonly verdict?: Verdict;
  /** Why a break was made on purpose. Later contracts are compared with this revision and those after it. */
  readonly acceptedBreak?: string;
  /** Why the activity was withdrawn. */
  readonly retired?: string;
  /** Set when the contract has digests in the place of secret values. */
  readonly salt?: string;
  /** Its large integers have all their digits. Without this, any that it has may be rounded. */
  readonly exact?: boolean;
  readonly checksum: string;
  readonly contract: Contract;
}

/** A contract, with how it is held. */
export type Recorded = Pick<Revision, 'salt' | 'exact' | 'contract'>;

/** Splits a history at its last accepted break: callers of the `binding` revisions must keep working. */
export function splitAtLastBreak(revisions: readonly Revision[]): { superseded: Revision[]; binding: Revision[] } {
  const lastBreak = revisions.findLastIndex((revision) => revision.acceptedBreak !== undefined);
  const start = Math.max(lastBreak, 0);
  return { superseded: revisions.slice(0, start), binding: revisions.slice(start) };
}

/**
 * Identifies a contract by its content, whatever the order of its keys. Recorded files hold the result, so it is
 * part of their format and never changes.
 */
export function checksumOf(contract: Contract): string {
  return remember(known, contract, () => digest(withDigits(contract)));
}

/** Identifies the set of contracts that one version of a plugin declares, given each activity's checksum. */
export function releaseOf(checksums: Iterable<[activity: string, checksum: string]>): string {
  return digest(Object.fromEntries(checksums));
}

function digest(value: unknown): string {
  return hash('sha256', canonical(value)).slice(0, 16);
}

// A revision may hold less than its contract: digests for secret values and, in format 1, large integers rounded. So a
// contract is matched with a revision by putting it in the same form.
//
// The gate needs to know only whether a secret default, constant or member of an enum is still the same. So each text
// and number in one is replaced by a salted scrypt digest, written as a value of the same type, and examples are masked. To
// judge a new contract, the gate puts back the values that it also has.

const PREFIX = 'scrypt:';

/** scrypt's N, which is part of the format. A long enum is a vocabulary, and would hold a load up at the full cost. */
const COST = { full: 2 ** 14, inLongEnum: 2 ** 7 };
const LONGEST_SHORT_ENUM = 8;

/** How many of a schema's values that are not secret are tried, at the full cost, for one that has lost its mark. */
const UNMARKED_TRIED = 32;

type Leaf = string | number | bigint;

interface SecretSite {
  readonly holder: JsonObject;
  readonly keyword: string;
  readonly cost: number;
}

/** Every load asks again for the same values. */
const digests = new Map<string, Buffer>();

/** The checksums that a contract has in each form that it was matched in. Every load asks again. */
const checksums = new WeakMap<Contract, Map<string, string>>();

const unmarkedForms = new WeakMap<Contract, Contract | undefined>();

/** By folder. The activities that are recorded together share a salt, so a value that they share is digested once. */
const newSalts = new Map<string, string>();

/** A contract as its plugin declares it. */
export function asDeclared(contract: Contract): Recorded {
  return { exact: true, contract };
}

/** A revision without the marks of tolerance holds a contract that has them, since they change nothing that it promised. */
export function holds(revision: Revision, contract: Contract): boolean {
  if (holdsExactly(revision, contract)) return true;
  const unmarked = remember(unmarkedForms, contract, () => withoutMarks(contract));
  return unmarked !== undefined && holdsExactly(revision, unmarked);
}

function holdsExactly({ checksum, salt, exact }: Revision, contract: Contract): boolean {
  if (checksum === checksumOf(contract)) return true;
  const byForm = remember(checksums, contract, () => new Map<string, string>());
  const inThatForm = remember(byForm, `${salt} ${exact}`, () => {
    const held = exact ? contract : withoutDigits(contract);
    return checksumOf(salt === undefined ? held : concealed(held, salt));
  });
  return checksum === inThatForm;
}

/** Whether a revision from the history in Temporal, whose contracts are whole, has the contract of `recorded`. */
export function isRepeatOf(recorded: Revision, shared: Revision): boolean {
  const mayHoldLess = recorded.salt !== undefined || (shared.exact === true && !recorded.exact);
  return recorded.checksum === shared.checksum || (mayHoldLess && holds(recorded, shared.contract));
}

/** What is written to the folder `dir` for a contract, after these revisions. They keep one salt, so that they compare. */
export function recordedForm(
  { contract, salt: given, exact }: Recorded,
  dir: string,
  revisions: readonly Revision[],
): Recorded & Pick<Revision, 'checksum'> {
  if (given !== undefined) return { salt: given, exact, checksum: checksumOf(contract), contract };
  const salt =
    revisions.findLast((each) => each.salt !== undefined)?.salt ??
    remember(newSalts, dir, () => randomBytes(12).toString('hex'));
  const hidden = concealed(contract, salt);
  const checksum = checksumOf(hidden);
  return {
    salt: checksum === checksumOf(contract) ? undefined : salt,
    exact: exact && someLeaf(contract, isLarge) ? true : undefined,
    checksum,
    contract: hidden,
  };
}

function concealed(contract: Contract, salt: string): Contract {
  const conceal = (schema: Schema | undefined): Schema | undefined =>
    mayHaveSecrets(schema) ? replaceLeaves(schema!, (leaf, { cost }) => digestOf(leaf, salt, cost)) : schema;
  return { ...contract, input: conceal(contract.input), output: conceal(contract.output) };
}

/**
 * A concealed schema with the values put back that `other` has too. `unknown` has its subschemas that still list a
 * digest in `const` or `enum`. `otherSalt` is set when `other` is concealed as well.
 */
export function revealed(
  schema: Schema,
  salt: string,
  other: Schema,
  otherSalt: string | undefined,
): { schema: Schema; unknown: Set<JsonObject> } {
  const secrets = new Set<Leaf>();
  replaceLeaves(other, (leaf) => (secrets.add(leaf), leaf));
  const unmarked = [...valuesIn(other)].filter((leaf) => !secrets.has(leaf));
  const unknown = new Set<JsonObject>();
  const opened = replaceLeaves(schema, (digest, { holder, keyword, cost }) => {
    const tried = [...secrets, ...unmarked.slice(0, cost === COST.full ? UNMARKED_TRIED : undefined)];
    const isOriginal = (leaf: Leaf): boolean =>
      typeOfValue(leaf) === typeOfValue(digest) && (otherSalt ? leaf : digestOf(leaf, salt, cost)) === digest;
    const original = tried.find(isOriginal);
    if (original === undefined && keyword !== 'default') unknown.add(holder);
    return original ?? digest;
  });
  return { schema: opened, unknown };
}

export function notesOnSecrets({ activity, contract, salt }: Revision): string[] {
  const found: Leaf[] = [];
  for (const schema of salt === undefined ? [] : [contract.input, contract.output]) {
    replaceLeaves(schema ?? true, (leaf, { keyword }) => (keyword !== 'enum' && found.push(leaf), leaf));
  }
  if (found.length === 0) return [];
  return [
    `${activity} gives a secret field a default or a constant. contracts/ keeps only a digest, but changing the ` +
      "value will be a break. If it is a real secret, read it from the plugin's config with ${env:NAME}.",
  ];
}

function digestOf(leaf: Leaf, salt: string, cost: number): Leaf {
  const text = canonical(leaf);
  const bytes = remember(digests, `${salt} ${cost} ${text}`, () => scryptSync(text, salt, 12, { N: cost }));
  if (typeof leaf === 'string') return PREFIX + bytes.toString('hex');
  return bytes.readUIntBE(0, 6) + (typeOfValue(leaf) === 'integer' ? 1 : 0.5);
}

/** A copy of a schema with the texts and numbers of its secret values replaced, keys that name no field included. */
function replaceLeaves(schema: Schema, replace: (leaf: Leaf, place: SecretSite) => Leaf): Schema {
  const copy = withDigits(schema);
  const fields = new Set(allSchemasIn(copy).flatMap(({ properties }) => Object.keys(properties ?? {})));
  const within = (value: unknown, place: SecretSite): unknown => {
    if (Array.isArray(value)) return value.map((item) => within(item, place));
    if (!isObject(value)) return isLeaf(value) ? replace(value, place) : value;
    const keyFor = (key: string): unknown => (fields.has(key) ? key : within(key, place));
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [keyFor(key), within(member, place)]));
  };
  replaceSecretValues(copy, (secret, holder, keyword) => {
    if (keyword === 'examples') return MASK;
    const isLong = keyword === 'enum' && (holder.enum as unknown[]).length > LONGEST_SHORT_ENUM;
    return within(secret, { holder, keyword, cost: isLong ? COST.inLongEnum : COST.full });
  });
  return storeDigits(copy);
}

/** A digest would not hide a flag, null or an empty value, and an empty one decides what a missing field reads as. */
function isLeaf(value: unknown): value is Leaf {
  return ['string', 'number', 'bigint'].includes(typeof value) && Boolean(value);
}

function valuesIn(schema: Schema): Set<Leaf> {
  const schemas = allSchemasIn(withDigits(schema));
  const values = new Set(VALUE_KEYWORDS.flatMap((keyword) => schemas.map((each) => each[keyword])));
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    for (const member of isObject(value) ? Object.entries(value).flat() : (value as unknown[])) values.add(member);
  }
  return new Set([...values].filter(isLeaf));
}
