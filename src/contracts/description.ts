import { join } from 'node:path';
import { helperFor } from '../common/helper-threads.ts';
import { redact } from '../common/masking.ts';
import { placeIn, type Problem, Refusal } from '../common/problem.ts';
import { formatBytes } from '../common/quantities.ts';
import { jsonInTurns, mapInTurns } from '../common/turns.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { areUnchanged, BUILDER, CacheFolder, fingerprintOfBytes } from '../plugins/build/cache.ts';
import type * as Described from '../plugins/descriptor/described.ts';
import type { Activity, Learned } from '../plugins/plugin.ts';
import { StartError } from '../plugins/threads/pool.ts';
import type { Inspection } from '../plugins/threads/protocol.ts';

const MAX_DESCRIPTION_BYTES = 64 * 1024 * 1024;
const LARGE_DESCRIPTION_BYTES = 64 * 1024;
const UNCHANGED = JSON.stringify({ unchanged: true });

const inThread = helperFor<typeof Described>(new URL('../plugins/descriptor/described.js', import.meta.url));

/** What one run of `describe` gave, with all that shows whether another run gives the same. */
export interface DescribeResult {
  readonly learned: Learned;
  readonly etag: string | undefined;
  /** The fingerprint of the text that `describe` returned. */
  readonly text: string;
  /** The fingerprints of the schema files that the text names. */
  readonly files: Readonly<Record<string, string>>;
}

/** Runs `describe`, and reads no schema if it says what it said in `last`. Rejects with a `Refusal`. */
export async function askToDescribe(
  plugin: RunningPlugin,
  last?: DescribeResult,
  memo?: unknown,
): Promise<DescribeResult> {
  const known = last && areUnchanged(last.files) ? last : undefined;
  const described = await ask(plugin, known?.etag, memo);
  const text = fingerprintOfBytes(described);
  if (known && (described === UNCHANGED || text === known.text)) return known;

  const { file, main, prefix } = plugin.descriptor;
  const read = await (described.length > LARGE_DESCRIPTION_BYTES
    ? inThread('project', 'readDescribed', described, { file, main, prefix })
    : (await import('../plugins/descriptor/described.ts')).readDescribed(described, { file, main, prefix }));
  const { etag, files, ...rest } = read;
  const activities = await mapInTurns(read.activities, (activity) => JSON.parse(activity) as Activity);
  const skipped = rest.skipped.map((each) => ({ ...each, reason: redact(each.reason, plugin.config.secrets) }));
  const portable = activities.map((activity) => ({ ...activity, declaredAt: undefined }));
  const digest = fingerprintOfBytes(await jsonInTurns([portable, skipped, rest.memo]));
  const learned = { digest, learnedAt: new Date().toISOString(), activities, skipped, memo: rest.memo };
  return { learned, etag, text, files };
}

async function ask(plugin: RunningPlugin, etag: string | undefined, memo: unknown): Promise<string> {
  const question = { timeoutMs: plugin.bounds.startTimeoutMs, etag, memo };
  const { described = '', failure } = await plugin.inspect(question).catch((error: unknown): Partial<Inspection> => {
    if (!(error instanceof StartError)) throw error;
    return { failure: { ...error.fault, isFinal: false } };
  });
  if (failure) throw new Refusal([problemOf(failure, plugin)]);
  if (described.length <= MAX_DESCRIPTION_BYTES) return described;
  const message = `The description is over the limit of ${formatBytes(MAX_DESCRIPTION_BYTES)}`;
  const remedy = 'Describe fewer operations: a gateway takes "include" and "exclude".';
  throw new Refusal([{ file: plugin.descriptor.file, message, remedy }]);
}

function problemOf(failure: NonNullable<Inspection['failure']>, { descriptor }: RunningPlugin): Problem {
  const inCode = descriptor.uses === undefined ? placeIn(failure.stack) : undefined;
  const problem = { file: descriptor.file, ...inCode, message: `The operations cannot be learned: ${failure.message}` };
  if (failure.isFinal) return { ...problem, remedy: 'Correct this, and reload.' };
  const cure = failure.message.includes('did not finish within') ? 'raise "startTimeout"' : 'check its address';
  return { ...problem, outage: true, remedy: `Bring the source up, or ${cure}. A running host keeps trying.` };
}

const FORMAT = 1;

interface Page {
  readonly format: number;
  /** Identifies the code and config that the description was taken with. */
  readonly basis: string;
  readonly described: DescribeResult;
}

/** The last description of a plugin that passed the gate on this machine. It outlives the process. */
export class DescriptionCache {
  readonly #pages: CacheFolder<Page>;
  readonly #key: string;
  readonly #basis: string;
  #page: Page | undefined;

  constructor(cacheDir: string, { build, config, descriptor }: RunningPlugin) {
    this.#pages = new CacheFolder(join(cacheDir, 'learned'));
    this.#key = descriptor.file;
    this.#basis = fingerprintOfBytes(JSON.stringify([BUILDER, build.sources, config.values]));
    const page = this.#pages.read(this.#key);
    this.#page = page?.format === FORMAT ? page : undefined;
  }

  get learned(): Learned | undefined {
    return this.#page?.described.learned;
  }

  /** The description, if the plugin as it is now would draw the same from the same source. */
  get repeatable(): DescribeResult | undefined {
    return this.#page?.basis === this.#basis ? this.#page.described : undefined;
  }

  async keep(described: DescribeResult): Promise<void> {
    if (described === this.repeatable) return;
    const page = { format: FORMAT, basis: this.#basis, described };
    this.#page = page;
    this.#pages.write(this.#key, page, await jsonInTurns(page));
  }
}
