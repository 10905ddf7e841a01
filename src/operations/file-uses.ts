// Which stored files a service's runs refer to, as Temporal has them.
import { gunzipSync } from 'node:zlib';
import type { Payload } from '@temporalio/common';
import { optionalTsToMs, type Timestamp } from '@temporalio/common/time';
import pLimit from 'p-limit';
import { inTurns } from '../common/turns.ts';
import { STATE_ENCODING } from '../flows/runs/recorded/protocol.ts';
import { search } from '../store/file-ids.ts';
import type { FileStore, Holder } from '../store/files.ts';
import { readObject } from '../store/store.ts';
import type { FileUses } from '../store/sweep.ts';
import { idPart } from '../temporal/names.ts';
import {
  eventsOf,
  listRuns,
  openCalls,
  openQueryOf,
  type OpenRun,
  payloadsIn,
  quoted,
  READS_AT_ONCE,
} from '../temporal/open-runs.ts';
import { payloadIn } from '../temporal/payloads/driver.ts';
import { namesFiles } from '../temporal/payloads/large-payloads.ts';
import { ignoringMissing } from '../temporal/requests.ts';
import { Schedules } from '../temporal/schedules/schedules.ts';
import type { TemporalServer } from '../temporal/server.ts';

/** How a flow's run refers to a value in the store. */
const STORED_VALUE = /"stored":"(\d{1,16}-[\da-f-]{36})"/g;

const utf8 = new TextDecoder();

/** The files that something names. A stored value, unlike an upload, may name more. */
interface Named {
  readonly files: Set<string>;
  readonly values: Set<string>;
}

/** What is kept of an open run from one sweep to the next, so that a parked one is read and claimed for once. */
interface Seen {
  readonly claimed: Set<string>;
  history?: Named & { readonly length: number };
}

/**
 * A sweep reads the histories of open runs, the open durable calls and the schedules' inputs. The state of flows, with
 * its frozen values, and the positions of polls are the arguments of open runs, and the events that are kept are in the
 * histories of their mailboxes. A run that has closed is asked about only if a claim on an expired file names it.
 */
export class UsesInTemporal implements FileUses {
  readonly #server: TemporalServer;
  readonly #service: string;
  readonly #files: FileStore;
  /** By a run's own id. */
  #seen = new Map<string, Seen>();
  /** By the id of a stored value, which never changes. */
  #values = new Map<string, Named>();
  #retentionMs = 0;

  constructor(server: TemporalServer, service: string, files: FileStore) {
    this.#server = server;
    this.#service = service;
    this.#files = files;
  }

  get #api(): TemporalServer['client']['workflowService'] {
    return this.#server.client.workflowService;
  }

  get retentionMs(): number {
    return this.#retentionMs;
  }

  async claimOpen(): Promise<Set<string>> {
    const server = this.#server;
    const { namespace } = server;
    const { config } = await server.ask(() => this.#api.describeNamespace({ namespace }));
    this.#retentionMs = optionalTsToMs(config?.workflowExecutionRetentionTtl) ?? Infinity;

    const used = new Set<string>();
    const seen = new Map<string, Seen>();
    const values = new Map<string, Named>();
    const seenOf = (runId: string): Seen => {
      seen.set(runId, seen.get(runId) ?? this.#seen.get(runId) ?? { claimed: new Set() });
      return seen.get(runId)!;
    };
    const claim = async (holder: Holder, named: Named, claimed = new Set<string>()): Promise<void> => {
      for (const id of await this.#withNested(named, values)) {
        used.add(id);
        if (!claimed.has(id) && (await this.#files.claim(id, holder))) claimed.add(id);
      }
    };

    const schedules = new Schedules(server, this.#service);
    await forEach(await schedules.entries(), async ({ name }) => {
      const scheduleId = `${idPart(this.#service)}/${name}`;
      const found = await this.#ifThere(() => this.#api.describeSchedule({ namespace, scheduleId }));
      await claim({ kind: 'workflow', id: scheduleId }, await this.#namedIn(found?.schedule?.action));
    });
    await forEach(await openCalls(server, this.#service), async ({ id, runId }) => {
      const request = { namespace, activityId: id, runId, includeInput: true, includeHeartbeatDetails: true };
      const call = await this.#ifThere(() => this.#api.describeActivityExecution(request));
      await claim({ kind: 'activity', id }, await this.#namedIn(call), seenOf(runId).claimed);
    });
    await forEach(await listRuns(server, openQueryOf(this.#service)), async (run) => {
      const execution = { workflowId: run.id, runId: run.runId };
      const described = await this.#ifThere(() => this.#api.describeWorkflowExecution({ namespace, execution }));
      const length = Number(described?.workflowExecutionInfo?.historyLength ?? 0);
      const known = seenOf(run.runId);
      if (known.history?.length !== length) known.history = { ...(await this.#namedInHistory(run)), length };
      for (const named of [known.history, await this.#namedIn(described)])
        await claim({ kind: 'workflow', id: run.id }, named, known.claimed);
    });
    [this.#seen, this.#values] = [seen, values];
    return used;
  }

  async retains({ kind, id }: Holder, begunBy: number, file: string): Promise<number | undefined> {
    const server = this.#server;
    const { namespace } = server;
    const begun = `StartTime <= ${quoted(new Date(begunBy).toISOString())}`;
    if (kind === 'activity') {
      const latest = await this.#ifThere(() => this.#api.describeActivityExecution({ namespace, activityId: id }));
      if (latest?.info && msOf(latest.info.scheduleTime) <= begunBy) return this.#askAgainAt(latest.info.closeTime);
      const query = `ActivityId = ${quoted(id)} AND ${begun}`;
      const { executions } = await server.ask(() =>
        this.#api.listActivityExecutions({ namespace, query, pageSize: 1 }),
      );
      return executions[0] && this.#askAgainAt(executions[0].closeTime);
    }

    // Temporal's list lags, so the latest run is asked for by its id.
    const execution = { workflowId: id };
    const described = await this.#ifThere(() => this.#api.describeWorkflowExecution({ namespace, execution }));
    const latest = described?.workflowExecutionInfo;
    if (latest && msOf(latest.startTime) <= begunBy) return this.#askAgainAt(latest.closeTime);
    // The runs that a schedule starts have its input, and ids of their own.
    const query = `(WorkflowId = ${quoted(id)} OR TemporalScheduledById = ${quoted(id)}) AND ${begun}`;
    const { executions } = await server.ask(() => this.#api.listWorkflowExecutions({ namespace, query, pageSize: 1 }));
    if (executions[0]) return this.#askAgainAt(executions[0].closeTime);
    // A reset or a retry copies references into a later run, where no host sees them.
    const copied = latest && (await this.#namedInHistory({ id, runId: latest.execution?.runId ?? '' }));
    return copied?.files.has(file) ? this.#askAgainAt(latest?.closeTime) : undefined;
  }

  /** A run may be deleted before its time, so one that closed long ago is still asked about, but seldom. */
  #askAgainAt(closeTime: Timestamp | null | undefined): number {
    const [now, closedAt] = [Date.now(), msOf(closeTime)];
    return closedAt === 0 ? 0 : Math.min(now + (now - closedAt) / 4, closedAt + this.#retentionMs);
  }

  /** `read` collects the values that this sweep has come across. */
  async #withNested(named: Named, read: Map<string, Named>): Promise<Set<string>> {
    const [files, values] = [new Set(named.files), new Set(named.values)];
    for (const id of values) {
      const inner = read.get(id) ?? this.#values.get(id) ?? (await this.#namedInValue(id));
      if (!inner) continue;
      read.set(id, inner);
      for (const file of inner.files) files.add(file);
      for (const value of inner.values) values.add(value);
    }
    return files;
  }

  /** A run may name a value that is gone. */
  async #namedInValue(id: string): Promise<Named | undefined> {
    const content = await readObject(this.#files, id);
    const payload = content && payloadIn(content);
    return payload ? this.#namedIn(payload) : content && addFrom(content, noFiles());
  }

  async #namedInHistory(run: Pick<OpenRun, 'id' | 'runId'>): Promise<Named> {
    const named = noFiles();
    for await (const event of eventsOf(this.#server, run)) await this.#namedIn(event, named);
    return named;
  }

  async #namedIn(message: unknown, named = noFiles()): Promise<Named> {
    for (const payload of await payloadsIn(this.#server, message))
      await addFrom(contentOf(payload), named, namesFiles(payload));
    return named;
  }

  #ifThere<Answer>(request: () => Promise<Answer>): Promise<Answer | undefined> {
    return this.#server.ask(request).catch(ignoringMissing);
  }
}

async function forEach<Item>(items: readonly Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const limit = pLimit(READS_AT_ONCE);
  await limit.map(items, work).finally(() => limit.clearQueue());
}

function msOf(time: Timestamp | null | undefined): number {
  return optionalTsToMs(time) ?? 0;
}

function noFiles(): Named {
  return { files: new Set(), values: new Set() };
}

async function addFrom(content: Uint8Array, named: Named, areValues = false): Promise<Named> {
  const files = await inTurns(search(content));
  const values = areValues || files.size === 0 ? files : await inTurns(search(content, STORED_VALUE));
  for (const id of files) named.files.add(id);
  for (const id of values) named.values.add(id);
  return named;
}

function contentOf({ metadata, data }: Payload): Uint8Array {
  // Protobuf reads empty bytes as an array.
  if (!data?.length) return new Uint8Array();
  return utf8.decode(metadata?.encoding) === STATE_ENCODING ? gunzipSync(data) : data;
}
