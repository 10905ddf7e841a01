// Turns the operations of an upstream service into activities: selects them by the config, and names them.
import { remember } from '../../common/memo.ts';
import { type DescribeContext, type DescribedActivity, pascalCase, type Skipped } from '../../plugins/author/index.ts';
import type { Schema } from '../../schema/contract.ts';
import { listNameFor, withMarks } from '../../schema/tolerance.ts';
import { finalError, type Override, type RelayConfig } from './calls.ts';

const MAX_NAME_LENGTH = 200;

/** One operation of the upstream, which may become an activity. */
export interface Candidate<Plan> {
  /** Unique in the upstream. */
  readonly id: string;
  /** What its activity may be named after: a short title, and perhaps a long one for when the short one is taken. */
  readonly titles: readonly string[];
  /** What else `include`, `exclude`, `idempotent` and `operations` may call it. */
  readonly aliases: readonly string[];
  /** Throws, with the reason, if it cannot be relayed. With `hasUploads`, bytes are files in the store. */
  relay(hasUploads?: boolean): Relayed<Plan>;
}

export interface Relayed<Plan> {
  readonly description: string | undefined;
  readonly input: Schema;
  readonly output: Schema;
  /** Whether a second attempt is harmless. */
  readonly isIdempotent: boolean;
  /** The upstream's format has no room for an undeclared field in a request. */
  readonly takesOnlyDeclared?: boolean;
  /** What a call needs to know. Plain JSON. */
  readonly plan: Plan;
}

export interface RelayMemo<Plan> {
  /** By the activity's name. */
  readonly plans: Readonly<Record<string, Plan & Named>>;
}

interface Named {
  readonly id: string;
  readonly attempts?: number;
  /** The field of the output that lists its mismatches, if it has one. */
  readonly mismatchesAt?: string;
  readonly enforce?: boolean;
  readonly keepUnknown?: boolean;
}

/** Chooses among the operations, and makes named activities of those that can be relayed. */
export function catalogue<Plan>(
  candidates: readonly Candidate<Plan>[],
  { config, plugin, memo }: DescribeContext<RelayConfig, RelayMemo<Plan>>,
): RelayMemo<Plan> & { activities: Record<string, DescribedActivity>; skipped: Skipped[] } {
  if (!/^[A-Z]/.test(activityName(plugin.name, '0') ?? '')) {
    throw finalError(`activities are named after the plugin, so give it a "name" that starts with a letter`);
  }
  const labelled = candidates.map((candidate) => ({ candidate, labels: labelsOf(candidate, plugin.name) }));
  const allLabels = labelled.flatMap(({ labels }) => labels);
  const skipped = unmatchedPatterns(config, allLabels);
  const chosen = labelled.filter(({ labels }) => isChosen(config, labels));

  const relayable = chosen.flatMap(({ candidate, labels }) => {
    try {
      const override = overrideFor(config, labels);
      const titles = override.name === undefined ? candidate.titles : [override.name];
      const hasUploads = (override.files ?? config.files) === 'upload';
      return { ...candidate.relay(hasUploads), id: candidate.id, titles, labels, override };
    } catch (error) {
      skipped.push({ operation: candidate.id, reason: (error as Error).message });
      return [];
    }
  });

  const formerNames = new Map(Object.entries(memo?.plans ?? {}).map(([name, { id }]) => [id, name]));
  const names = assignNames(plugin.name, relayable, formerNames);
  const activities: Record<string, DescribedActivity> = {};
  const plans: Record<string, Plan & Named> = {};
  for (const { id, labels, override, isIdempotent, plan, description, takesOnlyDeclared, ...schemas } of relayable) {
    const name = names.get(id);
    if (name === undefined || name.length > MAX_NAME_LENGTH) {
      const reason = `its name is empty, too long or another operation's; give it a "name" under "operations"`;
      skipped.push({ operation: id, reason });
      continue;
    }
    const attempts = override.attempts ?? (isIdempotent || matchesAny(config.idempotent, labels) ? undefined : 1);
    const startToClose = override.startToClose ?? config.startToClose;
    const { enforce = config.enforce, keepUnknown = config.keepUnknown } = override;
    const mismatchesAt = listNameFor(schemas.output);
    const input = withMarks(schemas.input, { 'x-keep-unknown': keepUnknown && !takesOnlyDeclared });
    const output = withMarks(schemas.output, {
      'x-tolerant': mismatchesAt ?? true,
      'x-enforce': enforce,
      'x-keep-unknown': keepUnknown,
    });
    activities[name] = { description, input, output, raw: true, startToClose, retry: { attempts } };
    plans[name] = { ...plan, id, attempts, mismatchesAt, enforce, keepUnknown };
  }
  return { activities, skipped, plans };
}

/** All that a pattern in the config may match. */
function labelsOf({ id, titles: [title = id], aliases }: Candidate<unknown>, plugin: string): string[] {
  return [id, title, activityName(plugin, title) ?? id, ...aliases];
}

function isChosen({ include, exclude }: RelayConfig, labels: readonly string[]): boolean {
  return (include.length === 0 || matchesAny(include, labels)) && !matchesAny(exclude, labels);
}

/** Later entries win. */
function overrideFor({ operations }: RelayConfig, labels: readonly string[]): Override {
  const matching = Object.entries(operations).filter(([pattern]) => matchesAny([pattern], labels));
  return Object.assign({}, ...matching.map(([, override]) => override)) as Override;
}

/** A misspelt `exclude` would serve what was meant to be left out, so a pattern that matches nothing is reported. */
function unmatchedPatterns({ include, exclude, idempotent, operations }: RelayConfig, labels: string[]): Skipped[] {
  return Object.entries({ include, exclude, idempotent, operations: Object.keys(operations) }).flatMap(
    ([key, patterns]) =>
      patterns
        .filter((pattern) => !matchesAny([pattern], labels))
        .map((operation) => ({ operation, reason: `"${key}" names it, but the source has no such operation` })),
  );
}

function matchesAny(patterns: readonly string[], labels: readonly string[]): boolean {
  return patterns.some((pattern) => {
    const literals = pattern.split('*').map((literal) => literal.replace(/[^\w\s]/g, '\\$&'));
    const expression = new RegExp(`^${literals.join('.*')}$`);
    return labels.some((label) => expression.test(label));
  });
}

/** `shop` and `update_item` give `ShopUpdateItem`. Undefined if nothing of the title can be kept. */
function activityName(plugin: string, title: string): string | undefined {
  const [first, second] = [plugin, title].map((text) => pascalCase(text.normalize('NFKD').replace(/\p{M}/gu, '')));
  return second ? `${first}${second}` : undefined;
}

/**
 * The activity's name for each operation, by id. A name must not depend on order, or change when other operations come
 * and go. So an operation keeps its former name, or else takes its short one, or else its long one. A name that two
 * operations want in one round goes to neither. Names that differ only by case count as one, as they do in contracts/.
 */
export function assignNames(
  plugin: string,
  operations: readonly Pick<Candidate<unknown>, 'id' | 'titles'>[],
  formerNames: ReadonlyMap<string, string>,
): Map<string, string> {
  const assigned = new Map<string, string>();
  const taken = new Set<string>();
  const choices = operations.map(({ id, titles }) => ({
    id,
    names: titles.map((title) => activityName(plugin, title)),
  }));

  const round = (wanted: (id: string, names: (string | undefined)[]) => string | undefined): void => {
    const claims = new Map<string, { id: string; name: string }[]>();
    for (const { id, names } of choices) {
      const name = assigned.has(id) ? undefined : wanted(id, names);
      if (name !== undefined) remember(claims, name.toLowerCase(), () => []).push({ id, name });
    }
    for (const [folded, [claim, second]] of claims) {
      if (!claim || second || taken.has(folded)) continue;
      assigned.set(claim.id, claim.name);
      taken.add(folded);
    }
  };
  round((id, names) => names.find((name) => name === formerNames.get(id)));
  round((_id, [name]) => name);
  round((_id, [, longName]) => longName);
  return assigned;
}
