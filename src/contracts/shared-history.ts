// The descriptions of one plugin that any host of a service has admitted, kept in Temporal.
//
// Entry n is the input of the workflow `riser-learned/<service>/<plugin>/<n>`, whose start is put off for a century. Such
// a workflow needs no worker and never falls to retention. Temporal gives a workflow id to one starter only, so when two
// hosts write entry n at once, one of them loses, reads what the other wrote, and judges its own description again.
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompressSync, constants } from 'node:zlib';
import type { Payload } from '@temporalio/common';
import { GRPC_STATUS } from '../common/grpc.ts';
import { lazy } from '../common/memo.ts';
import { type Location, Refusal } from '../common/problem.ts';
import { jsonInTurns } from '../common/turns.ts';
import type { Activity, Learned } from '../plugins/plugin.ts';
import type { Contract } from '../schema/contract.ts';
import type { Settings } from '../settings/settings.ts';
import { idPart } from '../temporal/names.ts';
import { grpcCauseOf, reasonOf, TemporalServer } from '../temporal/server.ts';
import { checksumOf, releaseOf, type Revision } from './revision.ts';

const REJECT_DUPLICATE = 3;
const CENTURY = { seconds: 100 * 365 * 86_400 };

const FORMAT = 1;
const ENCODING = 'binary/riser-learned';

/** Contracts repeat each other's schemas, which a wide window finds even at a quick setting. */
const COMPRESSION = { params: { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_LGWIN]: 24 } };

/** One description as it was admitted, with a checksum in place of each contract. */
interface Outline extends Omit<Learned, 'activities'> {
  readonly version?: string;
  readonly release: string;
  /** As in a revision. */
  readonly exact?: boolean;
  readonly activities: readonly (Omit<Activity, 'contract' | 'declaredAt' | 'sources'> & {
    readonly checksum: string;
  })[];
}

/** Its contracts keep their secret values, since a host serves by them while the source is down. */
interface Entry {
  readonly outline: Outline;
  /** Those that no earlier entry has, by checksum. They are the bulk, and are unpacked only when one is needed. */
  readonly contracts: () => Readonly<Record<string, Contract>>;
}

export class SharedHistory {
  readonly #server: TemporalServer;
  readonly #service: string;
  readonly #plugin: string;
  readonly #entries: Entry[] = [];

  constructor(settings: Settings, plugin: string) {
    this.#server = new TemporalServer(settings);
    this.#service = settings.service;
    this.#plugin = plugin;
  }

  has({ digest }: Learned): boolean {
    return this.#entries.some(({ outline }) => outline.digest === digest);
  }

  /** A revision for each activity of each entry. `History.including` drops the repeats, and numbers the rest. */
  get revisions(): Revision[] {
    const contractOf = (checksum: string): Contract => this.#contractOf(checksum);
    return this.#entries.flatMap(({ outline: { activities, learnedAt, version, release, exact } }) =>
      activities.map(({ name, checksum }) => ({
        activity: name,
        revision: 0,
        recordedAt: learnedAt,
        plugin: this.#plugin,
        version,
        release,
        exact,
        checksum,
        get contract() {
          return contractOf(checksum);
        },
      })),
    );
  }

  /** The newest description. */
  last(declaredAt: Location): Learned | undefined {
    const outline = this.#entries.at(-1)?.outline;
    if (!outline) return undefined;
    const { digest, learnedAt, skipped, memo } = outline;
    const activities = outline.activities.map(({ checksum, ...activity }) => ({
      ...activity,
      contract: this.#contractOf(checksum),
      declaredAt,
    }));
    return { digest, learnedAt, activities, skipped, memo };
  }

  /** Reads the entries that have been added since the last time. */
  async catchUp(): Promise<void> {
    for (let input = await this.#readNext(); input; input = await this.#readNext()) {
      this.#entries.push(unpackEntry(input, this.#nextId));
    }
  }

  /** False when another host has added an entry since `catchUp`. */
  async append(learned: Learned, version: string | undefined): Promise<boolean> {
    const entry = this.#entryFor(learned, version);
    const { client, namespace, identity } = this.#server;
    const request = {
      namespace,
      identity,
      requestId: randomUUID(),
      workflowId: this.#nextId,
      workflowType: { name: 'RiserLearned' },
      taskQueue: { name: `${idPart(this.#service)}.learned` },
      input: { payloads: await this.#server.seal(await packEntry(entry)) },
      workflowIdReusePolicy: REJECT_DUPLICATE,
      workflowStartDelay: CENTURY as never,
    };
    try {
      await this.#server.ask(() => client.workflowService.startWorkflowExecution(request));
    } catch (error) {
      if (grpcCauseOf(error)?.code === GRPC_STATUS.ALREADY_EXISTS) return false;
      throw error;
    }
    this.#entries.push(entry);
    return true;
  }

  close(): Promise<void> {
    return this.#server.close();
  }

  get #nextId(): string {
    return `riser-learned/${idPart(this.#service)}/${this.#plugin}/${this.#entries.length + 1}`;
  }

  async #readNext(): Promise<Payload[] | undefined> {
    const { client, namespace } = this.#server;
    const request = { namespace, execution: { workflowId: this.#nextId }, maximumPageSize: 1 };
    try {
      const { history } = await this.#server.ask(() => client.workflowService.getWorkflowExecutionHistory(request));
      const started = history?.events?.[0]?.workflowExecutionStartedEventAttributes;
      return await this.#server.unseal(started?.input?.payloads ?? []);
    } catch (error) {
      if (grpcCauseOf(error)?.code === GRPC_STATUS.NOT_FOUND) return undefined;
      throw error;
    }
  }

  #contractOf(checksum: string): Contract {
    const first = this.#entries.find(({ outline }) => outline.activities.some((each) => each.checksum === checksum));
    return first?.contracts()[checksum] as Contract;
  }

  #entryFor(learned: Learned, version: string | undefined): Entry {
    const stored = new Set(this.#entries.flatMap(({ outline }) => outline.activities.map(({ checksum }) => checksum)));
    const contracts: Record<string, Contract> = {};
    const activities = learned.activities.map((declared) => {
      const { contract, declaredAt: _, sources: __, ...activity } = declared;
      const checksum = checksumOf(contract);
      if (!stored.has(checksum)) contracts[checksum] = contract;
      return { ...activity, checksum };
    });
    const release = releaseOf(activities.map(({ name, checksum }) => [name, checksum]));
    const learnedAt = new Date().toISOString();
    return {
      outline: { ...learned, learnedAt, version, release, exact: true, activities },
      contracts: () => contracts,
    };
  }
}

/** All that Temporal holds of a plugin. Throws a Refusal when that is nothing, or cannot be read. */
export async function sharedRevisions(settings: Settings, plugin: string): Promise<Revision[]> {
  const sharedHistory = new SharedHistory(settings, plugin);
  try {
    await sharedHistory.catchUp();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const message = `The history in Temporal cannot be read: ${reasonOf(error)}`;
    throw new Refusal([{ message, remedy: 'Check --temporal.' }]);
  } finally {
    await sharedHistory.close();
  }
  const { revisions } = sharedHistory;
  if (revisions.length > 0) return revisions;
  const message = `Temporal has no learned contracts of the plugin "${plugin}" in the service ${settings.service}.`;
  throw new Refusal([{ message, remedy: "Check the plugin's name and --service." }]);
}

function packEntry({ outline, contracts }: Entry): Promise<Payload[]> {
  const metadata = { encoding: Buffer.from(ENCODING), format: Buffer.from(String(FORMAT)) };
  const pack = async (part: object): Promise<Payload> => ({
    metadata,
    data: await promisify(brotliCompress)(await jsonInTurns(part), COMPRESSION),
  });
  return Promise.all([pack(outline), pack(contracts())]);
}

/** An entry that cannot be read refuses its plugin: it is never taken for an empty history. */
function unpackEntry([outline, contracts]: readonly Payload[], id: string): Entry {
  const refusal = (fault: string, remedy: string): Refusal =>
    new Refusal([{ message: `The learned history in Temporal (workflow ${id}) ${fault}.`, remedy }]);
  const format = Number(Buffer.from(outline?.metadata?.format ?? []).toString());
  if (format > FORMAT) {
    throw refusal(`is in format ${format}, and this version of Riser reads format ${FORMAT}`, 'Upgrade Riser.');
  }
  const unpack = <Part>(part: Payload | undefined): Part => {
    try {
      return JSON.parse(brotliDecompressSync(part?.data ?? '').toString()) as Part;
    } catch {
      throw refusal('is damaged', 'Delete that workflow and those with a higher number.');
    }
  };
  return { outline: unpack(outline), contracts: lazy(() => unpack(contracts)) };
}
