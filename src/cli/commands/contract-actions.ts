// The actions of `riser contracts`. They read the project's files, and need no host.
import { join } from 'node:path';
import type { Declarer } from '../../app/check.ts';
import { Refusal, shortPath } from '../../common/problem.ts';
import {
  acceptanceOf,
  pullLearned,
  recordDecision,
  recordedRevisions,
  refuseIfDamaged,
  retirementOf,
} from '../../contracts/decisions.ts';
import { fileNameOf } from '../../contracts/folder.ts';
import { History, type Revision } from '../../contracts/history.ts';
import { compareRecorded, judgeContract } from '../../contracts/judge.ts';
import { ServedQueues } from '../../host/loading/served-queues.ts';
import { revisionListing } from '../../operations/listings.ts';
import { resolveSettings } from '../../settings/settings.ts';
import { Audit } from '../../store/audit.ts';
import { openStore, storeAccessOf } from '../../store/open.ts';
import { firstLine, heading, paint, plain, print, printJson, problemLines, table } from '../output.ts';
import { findingLines, paintVerdict, printComparison } from './diff.ts';
import type { Queue } from './retirement.ts';

export interface Options {
  dir: string;
  stateDir?: string;
  json?: boolean;
}

export interface DecisionOptions extends Options {
  store?: string;
  reason: string;
}

export interface RetireOptions extends DecisionOptions {
  temporal?: string;
  namespace?: string;
  service?: string;
}

const REVISION_TITLES = ['REVISION', 'PLUGIN', 'RECORDED (UTC)', 'CHANGE'];

export function list(options: Options): void {
  const history = historyOf(options);
  const problems = history.damage();
  const newest = history.activities().flatMap((name) => history.revisionsOf(name).at(-1) ?? []);
  if (problems.length > 0) process.exitCode = 1;
  if (options.json) {
    const activities = newest.map(({ activity, plugin, revision, recordedAt, retired }) => {
      return { name: activity, plugin, revision, recordedAt, retired };
    });
    return printJson({ activities, problems });
  }
  if (newest.length + problems.length === 0) {
    return print(`Nothing is recorded in ${shortPath(history.dir)}. Record contracts with "riser check --write".`);
  }
  const rows = newest.map((each) => [paint('bold', plain(each.activity)), ...revisionCells(each)]);
  print(...table([heading('ACTIVITY', ...REVISION_TITLES), ...rows]));
  if (problems.length > 0) print('', `${paint('red', '✗')} The history is damaged`, ...problemLines(problems));
}

export function showHistory(name: string, options: Options): void {
  const revisions = recordedRevisions(historyOf(options), name);
  if (options.json) return printJson({ name, revisions: revisions.map(revisionListing) });
  print(...table([heading(...REVISION_TITLES), ...revisions.map(revisionCells)]));
}

export function diffRevisions(name: string, from: number, to: number | undefined, options: Options): void {
  const revisions = recordedRevisions(historyOf(options), name);
  const contractAt = (number: number): Revision => {
    const found = revisions[number - 1];
    if (found) return found;
    throw new Refusal([
      { message: `${name} has no revision ${number}.`, remedy: `Its newest is ${revisions.length}.` },
    ]);
  };
  printComparison(compareRecorded(contractAt(from), contractAt(to ?? revisions.length)), options.json);
}

export async function diffDeclared(name: string, options: Options): Promise<void> {
  const revisions = recordedRevisions(historyOf(options), name);
  const declarerOf = await declarersIn(options);
  printComparison(judgeContract(declarerOf(name).contracts.get(name)!, revisions), options.json);
}

export function decide(verb: 'retire' | 'accept', names: string[], options: DecisionOptions): Promise<void> {
  const { dir, stateDir, store, reason: note } = options;
  const command = { action: `contract.${verb}`, target: names.join(' '), note };
  const act = verb === 'retire' ? retire : accept;
  const settings = resolveSettings({ dir, stateDir, store, port: false });
  return new Audit(openStore(storeAccessOf(settings)), settings.service).record(command, () => act(names, options));
}

async function retire(names: readonly string[], options: RetireOptions): Promise<void> {
  const history = historyOf(options);
  const revisions = [...new Set(names)].map((name) => retirementOf(history, name, options.reason));
  await checkCallers(revisions, options);
  for (const revision of revisions) await recordDecision(history, revision);
  if (options.json) return printJson({ recorded: revisions.map((revision) => summaryOf(history, revision)) });
  for (const revision of revisions) {
    const { name, file } = summaryOf(history, revision);
    print(`${name} is retired, and ${plain(revision.plugin)} may drop it. Commit ${file}.`);
  }
}

async function accept(names: readonly string[], options: DecisionOptions): Promise<void> {
  const history = historyOf(options);
  for (const name of names) refuseIfDamaged(history, name);
  const declarerOf = await declarersIn(options);
  const accepted = [...new Set(names)].map((name) => acceptanceOf(history, declarerOf(name), name, options.reason));
  for (const { revision } of accepted) await recordDecision(history, revision);
  const recorded = accepted.map(({ revision, findings }) => ({ ...summaryOf(history, revision), findings }));
  if (options.json) return printJson({ recorded });
  for (const { name, revision, file, findings } of recorded) {
    print(...findingLines(findings), `${name} starts afresh at revision ${revision}, with this break. Commit ${file}.`);
  }
}

export async function pull(plugin: string, options: Options): Promise<void> {
  const history = historyOf(options);
  const revisions = await pullLearned(history, resolveSettings({ ...options, port: false }), plugin);
  const recorded = revisions.map((revision) => summaryOf(history, revision));
  if (options.json) return printJson({ recorded });
  if (recorded.length === 0)
    return print(`${shortPath(history.dir)} lacks nothing of what ${plain(plugin)} has learned.`);
  print(...recorded.map(({ name, revision, file }) => `${plain(name)} has revision ${revision}. Commit ${file}.`));
}

/** Asks the Temporal that the options or the variables name, or else those that the project has been served on. */
async function checkCallers(revisions: readonly Revision[], options: RetireOptions): Promise<void> {
  const { dir, stateDir, temporal, namespace, service } = options;
  const settings = resolveSettings({ dir, stateDir, service, port: false });
  const { TEMPORAL_ADDRESS, TEMPORAL_PROFILE } = settings.env;
  const hasVariables = Boolean(TEMPORAL_ADDRESS || TEMPORAL_PROFILE);
  const hasFlags = [temporal, namespace, service].some(Boolean);
  const served = new ServedQueues(settings).all().filter((queue) => queue.service === (service ?? queue.service));
  const queues: Queue[] = served.map((queue) => ({
    service: queue.service,
    temporal: temporal ?? (hasVariables ? undefined : queue.address),
    namespace: namespace ?? (hasVariables && settings.env.TEMPORAL_NAMESPACE ? undefined : queue.namespace),
  }));
  if (queues.length === 0 && (hasFlags || hasVariables))
    queues.push({ service: settings.service, temporal, namespace });
  if (queues.length === 0) return;

  const { refuseIfCalled } = await import('./retirement.ts');
  for (const warning of await refuseIfCalled(revisions, settings, queues, hasFlags))
    process.stderr.write(`${plain(warning)}\n  A host checks that when it loads the removal.\n`);
}

function historyOf({ dir }: Options): History {
  return History.read(resolveSettings({ dir, temporal: false, port: false }).contractsDir);
}

/** Only the commands that look at the plugins load the host. */
async function declarersIn({ dir, stateDir }: Options): Promise<(name: string) => Declarer> {
  const { loadDeclarers } = await import('../../app/check.ts');
  return loadDeclarers({ dir, stateDir });
}

function summaryOf(
  history: History,
  { activity, revision }: Revision,
): { name: string; revision: number; file: string } {
  return { name: activity, revision, file: shortPath(join(history.folderOf(activity), fileNameOf(revision))) };
}

function revisionCells(revision: Revision): string[] {
  const { plugin, version, recordedAt } = revision;
  const time = plain(recordedAt).slice(0, 16).replace('T', ' ');
  return [String(revision.revision), plain([plugin, version].join(' ').trim()), time, describeChange(revision)];
}

function describeChange({ revision, verdict, acceptedBreak, retired }: Revision): string {
  if (retired !== undefined) return `${paint('dim', 'retired')}: ${firstLine(retired)}`;
  if (acceptedBreak !== undefined) return `${paint('red', 'accepted break')}: ${firstLine(acceptedBreak)}`;
  if (revision === 1) return 'new';
  return verdict === undefined ? 'moved' : paintVerdict(verdict);
}
