/*
 * Removes the stored files that have expired and that nothing open refers to.
 *
 * A sweep renews the claims on the files that it finds in use, and each host those of its runs in memory. An expired
 * file goes once its claim is more than two sweeps old, so one that changes hands while a sweep reads is not lost.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import type { Payload } from '@temporalio/common';
import pLimit from 'p-limit';
import type { HostContext } from '../../host/running-plugin.ts';
import type { TemporalLink } from '../../host/temporal-link.ts';
import { expiryOf, fileIdsIn, type FileStore } from '../../store/files.ts';
import { readEvent } from '../../temporal/history.ts';
import { queuesOf } from '../../temporal/names.ts';
import { eventsOf, listRuns, openCalls, openQueryOf, payloadsIn, READS_AT_ONCE } from '../../temporal/open-runs.ts';
import { ignoringMissing } from '../../temporal/requests.ts';
import { reasonOf, type TemporalServer } from '../../temporal/server.ts';
import { pendingSchedules } from '../../workflows/uses.ts';
import { asText } from '../json.ts';
import { joinedJson } from './large-values.ts';
import { STATE_ENCODING } from './recorded/protocol.ts';
import type { Runs } from './runs.ts';

/** A sweep asks Temporal about every open run, unless there are no files. */
const LONGEST_INTERVAL_MS = 3_600_000;

/** Allows for a slow turn, and for the clocks of hosts and their disk. */
const SLACK_MS = 3000;

/** Sweeps until `stopping` aborts. While Temporal cannot be read, every file stays. */
export function keepSweeping(
  { settings, log }: HostContext,
  link: TemporalLink,
  store: FileStore,
  runs: Runs,
  stopping: AbortSignal,
): void {
  const intervalMs = Math.min(LONGEST_INTERVAL_MS, settings.keepUploadsMs);
  const uses = new FileUses(link.server, settings.service, store);
  const repeat = async (work: () => Promise<void>, failure: string): Promise<void> => {
    for (let last: string | undefined; !stopping.aborted;) {
      const reason = await work().then(() => undefined, reasonOf);
      if (reason && reason !== last && !stopping.aborted) log.warn('%s: %s', failure, reason);
      last = reason;
      await sleep(intervalMs, undefined, { signal: stopping }).catch(() => {});
    }
  };
  const claimForMemory = async (): Promise<void> => {
    const ids = runs.valuesInMemory().flatMap((value) => fileIdsIn(asText(joinedJson(value))));
    for (const id of new Set(ids)) await store.claim(id);
  };
  void repeat(claimForMemory, 'the files of runs in memory cannot be claimed');
  void link.connected.then(() => repeat(() => sweep(store, uses, 2 * intervalMs + SLACK_MS), 'expired uploads stay'));
}

/** `graceMs` is how long a claim holds. */
export async function sweep(store: FileStore, uses: Pick<FileUses, 'find'>, graceMs: number): Promise<void> {
  const startedAt = Date.now();
  const ids = await store.ids();
  if (ids.size === 0) return;
  const expired = [...ids].filter((id) => expiryOf(id) < startedAt);
  const claimants: string[] = [];
  for (const id of expired) claimants.push((await store.claimOn(id))?.run ?? '');

  const used = await uses.find(claimants.filter(Boolean));
  for (const [id, run] of used) if (ids.has(id)) await store.claim(id, run);
  for (const id of expired.filter((each) => !used.has(each))) {
    const claim = await store.claimOn(id);
    if (!claim || claim.at < startedAt - graceMs) await store.release(id);
  }
}

/** The files that something names. A stored value, unlike an upload, may name more. */
interface Named {
  readonly files: Set<string>;
  readonly values: Set<string>;
}

interface ReadHistory extends Named {
  /** The run's id and the length of its history, when it was read. */
  readonly state: string;
  readonly children: string[];
}

const RUNNING: number = 1;
const utf8 = new TextDecoder();

/**
 * Which stored files a service still needs. An id is plain data that flows, handlers and workflows copy freely, so the
 * only complete record is what Temporal holds: the histories of open runs, durable calls and the schedules' inputs. The
 * state of flows, with its frozen values, and the positions of polls are the arguments of open runs, and
 * the events that are kept are in the histories of their mailboxes.
 */
class FileUses {
  readonly #server: TemporalServer;
  readonly #service: string;
  readonly #store: FileStore;
  /** By workflow id. A parked run is read once. */
  #histories = new Map<string, ReadHistory>();
  /** By the id of a stored value, which never changes. */
  #values = new Map<string, Named>();

  constructor(server: TemporalServer, service: string, store: FileStore) {
    this.#server = server;
    this.#service = service;
    this.#store = store;
  }

  /**
   * The files in use, each with the id of a workflow that uses it, if one does. Temporal's list of open runs lags, so the
   * `known` workflows and their children are read whether it has them or not. Rejects unless all could be read.
   */
  async find(known: readonly string[]): Promise<Map<string, string>> {
    const users = [['', await this.#outsideRuns()] as const, ...(await this.#inRuns(known))];
    const used = new Map<string, string>();
    const values = new Map<string, Named>();
    for (const [run, named] of users) {
      const pending = new Set(named.values);
      for (const id of named.files) used.set(id, run);
      for (const id of pending) {
        const inner = values.get(id) ?? this.#values.get(id) ?? (await this.#inValue(id));
        values.set(id, inner);
        for (const file of inner.files) used.set(file, run);
        for (const value of inner.values) pending.add(value);
      }
    }
    this.#values = values;
    return used;
  }

  async #inRuns(known: readonly string[]): Promise<[string, Named][]> {
    const listed = await listRuns(this.#server, openQueryOf(this.#service));
    const histories = new Map<string, ReadHistory>();
    const users: [string, Named][] = [];
    const asked = new Set<string>();
    const limit = pLimit(READS_AT_ONCE);
    const visit = async (id: string): Promise<void> => {
      if (asked.has(id)) return;
      asked.add(id);
      const run = await limit(() => this.#read(id));
      if (!run) return;
      histories.set(id, run.history);
      if (run.pending) users.push([id, run.history], [id, run.pending]);
      if (run.history.files.size > 0) await Promise.all(run.history.children.map(visit));
    };
    await Promise.all([...known, ...listed.map(({ id }) => id)].map(visit)).finally(() => limit.clearQueue());
    this.#histories = histories;
    return users;
  }

  /** Reads the latest run of an id. `pending`, which has its heartbeats, is unset once it has ended. */
  async #read(id: string): Promise<{ history: ReadHistory; pending?: Named } | undefined> {
    const { client, namespace } = this.#server;
    const described = await this.#server
      .ask(() => client.workflowService.describeWorkflowExecution({ namespace, execution: { workflowId: id } }))
      .catch(ignoringMissing);
    const { execution, historyLength, status, taskQueue } = described?.workflowExecutionInfo ?? {};
    // Another service's run may be sealed with other keys.
    if (!queuesOf(this.#service).includes(taskQueue ?? '')) return undefined;
    const runId = execution?.runId ?? '';
    const state = `${runId} ${Number(historyLength)}`;
    let history = this.#histories.get(id);
    if (history?.state !== state) {
      history = { ...noFiles(), state, children: [] };
      for await (const event of eventsOf(this.#server, { id, runId })) {
        await this.#search(event, history);
        const { type, attributes } = readEvent(event);
        if (type === 'ChildWorkflowExecutionStarted') history.children.push(attributes.workflowExecution!.workflowId);
      }
    }
    return status === RUNNING ? { history, pending: await this.#search(described, noFiles()) } : { history };
  }

  async #outsideRuns(): Promise<Named> {
    const { client, namespace } = this.#server;
    const named = noFiles();
    for (const { action } of await pendingSchedules(this.#server, this.#service)) await this.#search(action, named);
    await pLimit(READS_AT_ONCE).map(await openCalls(this.#server, this.#service), async ({ id: activityId, runId }) => {
      const request = { namespace, activityId, runId, includeInput: true, includeHeartbeatDetails: true };
      const call = await this.#server
        .ask(() => client.workflowService.describeActivityExecution(request))
        .catch(ignoringMissing);
      await this.#search(call, named);
    });
    return named;
  }

  async #inValue(id: string): Promise<Named> {
    // Only a fault of the disk is an error. A run may name a value that is gone.
    const json = await this.#store
      .read(id)
      .catch((error: NodeJS.ErrnoException) => (error.syscall ? Promise.reject(error) : ''));
    return addFrom(json.toString(), noFiles());
  }

  async #search(message: unknown, named: Named): Promise<Named> {
    for (const payload of await payloadsIn(this.#server, message)) addFrom(textIn(payload), named);
    return named;
  }
}

function noFiles(): Named {
  return { files: new Set(), values: new Set() };
}

/** A match is a slice that would keep the whole text in memory, so it is copied. */
function addFrom(text: string, named: Named): Named {
  const copy = (id: string): string => Buffer.from(id).toString();
  for (const id of fileIdsIn(text)) named.files.add(copy(id));
  for (const [, id] of text.matchAll(/"stored":"([\da-f-]{38,53})"/g)) named.values.add(copy(id!));
  return named;
}

/** The platform's envelopes, as JSON, hold the author's JSON in base64. */
function textIn({ metadata, data }: Payload): string {
  // Protobuf reads empty bytes as an array, which a decoder refuses.
  if (!data?.length) return '';
  const encoding = utf8.decode(metadata?.encoding);
  const text = utf8.decode(encoding === STATE_ENCODING ? gunzipSync(data) : data);
  const [, inner] = (encoding === 'json/protobuf' && /"payload":\s*"([^"]*)"/.exec(text)) || [];
  return inner ? `${text} ${Buffer.from(inner, 'base64').toString()}` : text;
}
