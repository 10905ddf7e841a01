// Turns counts of mismatches into a change that the gate accepts. It runs in a helper thread.
//
// Each undeclared field is traced to the schemas, as they are written, that should declare it. The contracts are then
// made again from an edited copy of their source, and judged. What the gate refuses is left out, and explained.
import { fieldOf } from '../common/json.ts';
import { MASK } from '../common/masking.ts';
import { remember } from '../common/memo.ts';
import { pointerKeys } from '../common/pointer.ts';
import { History } from '../contracts/history.ts';
import type { Activity } from '../plugins/plugin.ts';
import type { Suggestion, SuggestionNote } from '../resources/suggestions.ts';
import { hasField } from '../schema/evolution/compare.ts';
import type { Located } from '../schema/reading/references.ts';
import { OTHER_PATHS } from '../telemetry/records.ts';
import { curesFor, schemaOfTypes, typeScriptOf } from './cures.ts';
import type { Gateway } from './gateway-sources.ts';
import { pluginSource } from './plugin-source.ts';
import { type ContractSource, type Count, type Declarer, merge, type SchemaStart, type Update } from './source.ts';
import { tryUpdates } from './trial.ts';
import { WrittenSchemas } from './written-schemas.ts';

export interface SuggestionTask {
  readonly counts: readonly Count[];
  readonly dir: string;
  readonly contractsDir: string;
  readonly plugin: { readonly name: string; readonly folder: string };
  readonly file: string;
  readonly prefix: string;
  readonly uses: string | undefined;
  /** A gateway's config, and the JSON of its memo and of an MCP server's tools. */
  readonly config?: unknown;
  readonly memo?: string;
  readonly tools?: string;
  /** Any other plugin's operations, each as JSON, and the names of those that it has learned. */
  readonly activities: readonly string[];
  readonly learned: readonly string[];
}

type Change = Pick<Suggestion, 'actions' | 'patch' | 'notes'>;
type Note = Omit<SuggestionNote, 'activity' | 'role' | 'path' | 'count'>;

/** What is declared by now has neither. */
interface Traced {
  readonly declarers?: Declarer[];
  readonly explained?: Note[];
}

/** One field for one object of the source, with the counts that lead there. */
interface Addition extends Update {
  readonly counts: readonly Count[];
}

export async function suggest(task: SuggestionTask): Promise<Change> {
  if (task.uses === 'grpc')
    return { actions: [], patch: [], notes: task.counts.map((count) => noted(count, grpcNote(count))) };
  const source = await sourceOf(task);
  const notes: SuggestionNote[] = [];
  const wanted = new Map<unknown, Map<string, Declarer & { counts: Count[] }>>();
  for (const count of task.counts) {
    const { declarers = [], explained = [] } = traced(count, source);
    notes.push(...explained.map((note) => noted(count, note)));
    // Parameters of one name may stand in different places.
    const name = pointerKeys(count.path).at(-1)!;
    for (const declarer of declarers) {
      const ofObject = remember(wanted, declarer.place.value, () => new Map());
      const key = JSON.stringify([name, declarer.declare([])]);
      remember(ofObject, key, () => ({ ...declarer, counts: [] })).counts.push(count);
    }
  }
  const additions = [...wanted.values()].flatMap((ofObject) =>
    [...ofObject.values()].map((each): Addition => {
      const { place, counts } = each;
      return { place, counts, update: each.declare(counts.flatMap(({ types }) => types)) };
    }),
  );
  const accepted = additions.length > 0 ? await judged(additions, source, task, notes) : [];
  const updates = byObject(accepted);
  const distinct = new Map(notes.map((note) => [JSON.stringify(note), note]));
  return {
    actions: source.targetOf ? updates.map(({ place, update }) => ({ ...source.targetOf!(place), update })) : [],
    patch: updates.flatMap((update) => source.patchOf?.(update) ?? []),
    notes: [...distinct.values()],
  };
}

async function sourceOf(task: SuggestionTask): Promise<ContractSource> {
  const { uses, plugin, config, memo, file, prefix } = task;
  if (uses === undefined) {
    const activities = task.activities.map((json) => JSON.parse(json) as Activity);
    return pluginSource(activities, new Set(task.learned), task.dir);
  }
  const { mcpSource, openApiSource } = await import('./gateway-sources.ts');
  // Learning from a document or a list of tools takes no more of a context than this.
  const ctx = { plugin, config, memo: JSON.parse(memo!) as unknown, signal: AbortSignal.timeout(60_000) };
  const gateway = { ctx, file, prefix } as Gateway<never, never>;
  return uses === 'mcp' ? mcpSource(gateway, task.tools!) : openApiSource(gateway);
}

function noted({ activity, role, path, count }: Count, note: Note): SuggestionNote {
  return { activity, role, path, count, ...note };
}

function left(message: string): Note {
  return { outcome: 'left', message };
}

function seenAs({ types }: Count): string {
  return types.length > 0 ? types.join(' or ') : 'of an unknown type';
}

function traced(count: Count, source: ContractSource): Traced {
  const { kind, path, types } = count;
  if (path === OTHER_PATHS) return { explained: [left('These were at more paths than the host keeps.')] };
  if (kind === 'converted') {
    const nulls = types.includes('null') ? ' A null is left out.' : '';
    return { explained: [left(`It was ${seenAs(count)}, and was converted without loss.${nulls}`)] };
  }
  const lead = source.leadOf(count);
  if (typeof lead === 'string') return { explained: [left(lead)] };
  if ('declare' in lead) return { declarers: [lead] };
  if (kind === 'invalid') return { explained: lead.flatMap((start) => misfitNotes(count, start, source)) };

  const found = lead.map((start) => fieldAt(start, count));
  const declarers = found.flatMap((each) => each.declarers ?? []);
  return { declarers, explained: found.flatMap((each) => each.explained ?? []) };
}

function fieldAt({ schema, keys, references, locate }: SchemaStart, count: Count): Traced {
  const { role, types } = count;
  const name = keys.at(-1);
  if (name === undefined) return {};
  if (name === MASK) return { explained: [left('These keys are part of a secret, and were not counted by name.')] };
  const written = new WrittenSchemas(references);
  const mark = role === 'input' ? 'readOnly' : 'writeOnly';
  const declarations = written.at(schema, keys);
  if (!locate && written.allOver(declarations).some(({ value }) => fieldOf(value, mark) === true))
    return { explained: [left(`It is declared as ${mark}, so it is not relayed this way.`)] };

  const homesIn = (holder: Located): Located[] =>
    count.tags?.flatMap((tag) => written.homesUnder(tag, name, holder) ?? written.homesOf(name, holder)) ??
    written.homesOf(name, holder);
  const homes = written.at(schema, keys.slice(0, -1)).flatMap(homesIn);
  if (!locate) {
    const declarerAt = (place: Located): Declarer => ({
      place,
      declare: (seen) => ({ properties: { [name]: schemaOfTypes(seen, place.dialect) } }),
    });
    return { declarers: homes.map(declarerAt) };
  }
  const byHand = (pointer: string, message: string): Note => ({ ...locate(pointer), outcome: 'by-hand', message });
  const isArgument = fieldOf(schema.value, 'type') === 'array' && keys.length === 1 && declarations.length === 0;
  if (isArgument) return { explained: [byHand('', `Add an optional argument, ${seenAs(count)}.`)] };
  return { explained: homes.map(({ pointer }) => byHand(pointer, `Add ${typeScriptOf(name, types)}`)) };
}

function misfitNotes(count: Count, start: SchemaStart, source: ContractSource): Note[] {
  const { activity, role, types } = count;
  // A whole body of another type is some other answer, such as an error page, and no fault of its schema.
  const cures = start.keys.length === 0 && source.targetOf ? [] : curesFor(start, types);
  if (cures.length === 0) {
    const mayBreakRule =
      (!source.targetOf || start.keys.length === 0) && types.some((type) => type !== 'missing' && type !== 'null');
    return mayBreakRule ? [left(`It was ${seenAs(count)}, and did not fit.`)] : [];
  }
  return cures.map(({ fault, schema, isIncomplete, actions }): Note => {
    const at = start.locate?.(schema.pointer);
    if (role === 'input') return { ...at, ...left(`It ${fault}. Correct the caller, or allow that in the schema.`) };
    const cure = { ...at, actions: source.targetOf && actions((place) => source.targetOf!(place)) };
    const [outcome, consequence] = isIncomplete
      ? (['by-hand', 'Values are not counted, so add its branch yourself. That may break callers.'] as const)
      : (['breaking', 'To allow that would break callers who rely on it.'] as const);
    return { ...cure, outcome, message: `It ${fault}. ${consequence} ${wayToAccept(activity)}` };
  });
}

function wayToAccept(activity: string): string {
  return `If they may break, make the change, then run: riser contracts accept ${activity} --reason "..."`;
}

/** The additions that the gate accepts and that take effect. The others get notes, as these do. */
async function judged(
  additions: readonly Addition[],
  source: ContractSource,
  { contractsDir }: SuggestionTask,
  notes: SuggestionNote[],
): Promise<Addition[]> {
  const { refused, contracts } = await tryUpdates(additions, source, History.read(contractsDir));
  const isRelayed = ({ activity, role, path }: Count): boolean => hasField(contracts.get(activity)?.[role], path);
  return additions.filter((addition) => {
    const { place, update, counts } = addition;
    const objection = refused.get(addition);
    const isAdded = !objection && counts.some(isRelayed);
    const noteOn = (count: Count): Note => {
      if (isAdded) return { outcome: 'added', message: `It was seen as ${seenAs(count)}, and is added as optional.` };
      if (!objection) return left('It would not be relayed even if it were declared.');
      if (!objection.isBreak) return left(`It cannot be declared: ${objection.reason}`);
      const message = `The gate would refuse it for ${objection.activity}, at ${objection.reason} ${wayToAccept(objection.activity!)}`;
      return { outcome: 'breaking', message, actions: source.targetOf && [{ ...source.targetOf(place), update }] };
    };
    notes.push(...counts.map((count) => noted(count, noteOn(count))));
    return isAdded;
  });
}

/** One update for each object. */
function byObject(updates: readonly Update[]): Update[] {
  const merged = new Map<unknown, Update>();
  for (const { place, update } of updates)
    merge(remember(merged, place.value, () => ({ place, update: {} })).update, update);
  return [...merged.values()];
}

function grpcNote(count: Count): Note {
  const { kind, role, path } = count;
  if (kind !== 'unknown') return left(`It was ${seenAs(count)}, and did not fit the descriptors.`);
  const name = pointerKeys(path).at(-1) ?? '';
  const number = role === 'output' ? /^#(\d+)$/.exec(name)?.[1] : undefined;
  const lacking = number === undefined ? 'this field' : `field number ${number}`;
  return { outcome: 'by-hand', message: `The descriptors lack ${lacking}. Give the gateway the service's newer ones.` };
}
