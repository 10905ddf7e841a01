import {
  type DescribeContext,
  type DescribedActivity,
  nonRetryable,
  parseSize,
  pascalCase,
  type Skipped,
} from '../../plugins/author/index.ts';
import type { Schema } from '../../schema/contract.ts';

const MAX_NAME_LENGTH = 200;

/** One operation of a source. Its `id` is unique there. */
export interface Offer<Plan> extends Titled {
  /** What else `include`, `exclude`, `idempotent` and `operations` may call it. */
  readonly aliases: readonly string[];
  /** Throws, with the reason, if it cannot be relayed. */
  relay(): Relayed<Plan>;
}

export interface Relayed<Plan> {
  readonly description: string | undefined;
  readonly input: Schema;
  readonly output: Schema;
  /** Whether a second attempt is harmless. */
  readonly isIdempotent: boolean;
  /** What a call needs to know. Plain JSON. */
  readonly plan: Plan;
}

export interface RelayMemo<Plan> {
  /** By the activity's name. */
  readonly plans: Readonly<Record<string, Plan & { readonly id: string }>>;
}

export interface Catalogue<Plan> extends RelayMemo<Plan> {
  readonly activities: Record<string, DescribedActivity>;
  readonly skipped: Skipped[];
}

/** Chooses among a source's operations, and makes named activities of those that can be relayed. */
export function catalogue<Plan>(
  offers: readonly Offer<Plan>[],
  { config, plugin, memo }: DescribeContext<RelayConfig, RelayMemo<Plan>>,
): Catalogue<Plan> {
  if (!/^[A-Z]/.test(activityName(plugin.name, '0') ?? '')) {
    throw nonRetryable(
      new Error(`activities are named after the plugin, so give it a "name" that starts with a letter`),
    );
  }
  const labelled = offers.map((offer) => ({ offer, labels: labelsOf(offer, plugin.name) }));
  const skipped = idlePatterns(
    config,
    labelled.flatMap(({ labels }) => labels),
  );
  const chosen = labelled.filter(({ labels }) => isChosen(config, labels));

  const relayable = chosen.flatMap(({ offer, labels }) => {
    try {
      const override = overrideFor(config, labels);
      const titles = override.name === undefined ? offer.titles : [override.name];
      return { ...offer.relay(), id: offer.id, titles, labels, override };
    } catch (error) {
      skipped.push({ operation: offer.id, reason: (error as Error).message });
      return [];
    }
  });

  const formerNames = new Map(Object.entries(memo?.plans ?? {}).map(([name, { id }]) => [id, name]));
  const names = assignNames(plugin.name, relayable, formerNames);
  const activities: Record<string, DescribedActivity> = {};
  const plans: Record<string, Plan & { id: string }> = {};
  for (const { id, labels, override, isIdempotent, plan, description, input, output } of relayable) {
    const name = names.get(id);
    if (name === undefined || name.length > MAX_NAME_LENGTH) {
      const reason = `its name is empty, too long or another operation's; give it a "name" under "operations"`;
      skipped.push({ operation: id, reason });
      continue;
    }
    const attempts = override.attempts ?? (isIdempotent || matchesAny(config.idempotent, labels) ? undefined : 1);
    const startToClose = override.startToClose ?? config.startToClose;
    activities[name] = { description, input, output, raw: true, startToClose, retry: { attempts } };
    plans[name] = { ...plan, id };
  }
  return { activities, skipped, plans };
}

function labelsOf({ id, titles: [title = id], aliases }: Offer<unknown>, plugin: string): string[] {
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

/** A misspelt `exclude` would serve what was meant to be left out, so a pattern that does nothing is pointed out. */
function idlePatterns({ include, exclude, idempotent, operations }: RelayConfig, labels: string[]): Skipped[] {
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

// An activity's name must not change when other operations come and go.
//
// It is made from the operation's own title alone, so that holds unless two titles give one name. Then an operation that
// had a name before keeps it, and each of the others takes its long name, which is made from what tells it apart. No
// name depends on order. Names that differ only by case count as one, as they do in contracts/.

export interface Titled {
  readonly id: string;
  /** In order of preference. */
  readonly titles: readonly string[];
}

/** `shop` and `update_item` give `ShopUpdateItem`. Undefined if nothing of the title can be kept. */
export function activityName(plugin: string, title: string): string | undefined {
  const [first, second] = [plugin, title].map((text) => pascalCase(text.normalize('NFKD').replace(/\p{M}/gu, '')));
  return second ? `${first}${second}` : undefined;
}

/** The name of each operation, by id. One whose every name is taken or contested has none. */
export function assignNames(
  plugin: string,
  operations: readonly Titled[],
  formerNames: ReadonlyMap<string, string>,
): Map<string, string> {
  const assigned = new Map<string, string>();
  const taken = new Set<string>();
  const choices = operations.map(({ id, titles }) => ({
    id,
    names: titles.map((title) => activityName(plugin, title)),
  }));

  const round = (wish: (id: string, names: (string | undefined)[]) => string | undefined): void => {
    const claims = new Map<string, { id: string; name: string }[]>();
    for (const { id, names } of choices) {
      const name = assigned.has(id) ? undefined : wish(id, names);
      if (name !== undefined) claims.set(name.toLowerCase(), [...(claims.get(name.toLowerCase()) ?? []), { id, name }]);
    }
    for (const [folded, [claim, rival]] of claims) {
      if (!claim || rival || taken.has(folded)) continue;
      assigned.set(claim.id, claim.name);
      taken.add(folded);
    }
  };
  round((id, names) => names.find((name) => name === formerNames.get(id)));
  round((_id, [name]) => name);
  round((_id, [, longName]) => longName);
  return assigned;
}

/** What one operation does differently from the rest. */
export interface Override {
  /** Takes the place of the operation's part of the activity's name. */
  readonly name?: string;
  readonly startToClose?: string;
  readonly attempts?: number;
}

/** The keys that every gateway has. schemas/gateways/ checks them, and fills in the lists and maps. */
export interface RelayConfig {
  readonly include: readonly string[];
  readonly exclude: readonly string[];
  readonly idempotent: readonly string[];
  readonly operations: Readonly<Record<string, Override>>;
  readonly startToClose: string;
  readonly maxAnswer: string;
  readonly headers: Readonly<Record<string, string>>;
}

export function maxAnswerBytes({ maxAnswer }: RelayConfig): number {
  return parseSize(maxAnswer) as number;
}

/** The configured headers, with their names in lower case. */
export function configuredHeaders({ headers }: RelayConfig): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}
