import { join } from 'node:path';
import { helperFor } from '../common/helper-threads.ts';
import { redact } from '../common/masking.ts';
import { locationIn, type Problem, Refusal } from '../common/problem.ts';
import { formatBytes } from '../common/quantities.ts';
import { jsonInTurns, mapInTurns } from '../common/turns.ts';
import { areUnchanged, BUILDER, CacheFolder, fingerprintOfBytes } from '../plugins/build/cache.ts';
import type { Config } from '../plugins/config.ts';
import type * as Described from '../plugins/descriptor/read-descriptor.ts';
import type { Activity, Build, Descriptor, Learned } from '../plugins/plugin.ts';
import { StartError } from '../plugins/threads/pool.ts';
import type { DescribeRequest, Inspection } from '../plugins/threads/protocol.ts';

const MAX_DESCRIPTION_BYTES = 64 * 1024 * 1024;
const LARGE_DESCRIPTION_BYTES = 64 * 1024;
const UNCHANGED = JSON.stringify({ unchanged: true });

/** Of a `CacheEntry`. */
const FORMAT = 1;

const inThread = helperFor<typeof Described>(new URL('../plugins/descriptor/read-descriptor.js', import.meta.url));

/** A started plugin that exports `describe`. */
interface DescribingPlugin {
  readonly descriptor: Descriptor;
  readonly build: Build;
  readonly config: Config;
  readonly isOnPlatform: boolean;
  inspect(question: DescribeRequest): Promise<Inspection>;
}

/** What one run of `describe` gave, with all that shows whether another run gives the same. */
export interface DescribeResult {
  readonly learned: Learned;
  readonly etag: string | undefined;
  /** The fingerprint of the text that `describe` returned. */
  readonly text: string;
  /** The fingerprints of the schema files that the text names. */
  readonly files: Readonly<Record<string, string>>;
}

interface CacheEntry {
  readonly format: number;
  /** Identifies the code and config that the description was taken with. */
  readonly basis: string;
  /** The key is part of the stored format. */
  readonly lesson: DescribeResult;
}

/** Runs `describe`, and reads no schema if it says what it said in `last`. Rejects with a `Refusal`. */
export async function askToDescribe(
  plugin: DescribingPlugin,
  last?: DescribeResult,
  memo?: unknown,
): Promise<DescribeResult> {
  const known = last && areUnchanged(last.files) ? last : undefined;
  const described = await ask(plugin, known?.etag, memo);
  const text = fingerprintOfBytes(described);
  if (known && (described === UNCHANGED || text === known.text)) return known;

  const { file, main, prefix } = plugin.descriptor;
  const reader = { file, main, prefix, isOnPlatform: plugin.isOnPlatform };
  const read = await (described.length > LARGE_DESCRIPTION_BYTES
    ? inThread('project', 'readDescribed', described, reader)
    : (await import('../plugins/descriptor/read-descriptor.ts')).readDescribed(described, reader));
  const { etag, files, ...rest } = read;
  const activities = await mapInTurns(read.activities, (activity) => JSON.parse(activity) as Activity);
  const skipped = rest.skipped.map((each) => ({ ...each, reason: redact(each.reason, plugin.config.secrets) }));
  const portable = activities.map((activity) => ({ ...activity, declaredAt: undefined, sources: undefined }));
  const digest = fingerprintOfBytes(await jsonInTurns([portable, skipped, rest.memo]));
  const learned = { digest, learnedAt: new Date().toISOString(), activities, skipped, memo: rest.memo };
  return { learned, etag, text, files };
}

async function ask(plugin: DescribingPlugin, etag: string | undefined, memo: unknown): Promise<string> {
  const question = { timeoutMs: plugin.descriptor.bounds.startTimeoutMs, etag, memo };
  const { described = '', failure } = await plugin.inspect(question).catch((error: unknown): Partial<Inspection> => {
    if (!(error instanceof StartError)) throw error;
    return { failure: { ...error.fault, isFinal: false } };
  });
  if (failure) throw new Refusal(failure.problems ?? [problemOf(failure, plugin)]);
  if (described.length <= MAX_DESCRIPTION_BYTES) return described;
  const message = `The description is over the limit of ${formatBytes(MAX_DESCRIPTION_BYTES)}`;
  const remedy = 'Describe fewer operations: a gateway takes "include" and "exclude".';
  throw new Refusal([{ file: plugin.descriptor.file, message, remedy }]);
}

function problemOf(failure: NonNullable<Inspection['failure']>, { descriptor }: DescribingPlugin): Problem {
  const inCode = descriptor.uses === undefined ? locationIn(failure.stack) : undefined;
  const problem = { file: descriptor.file, ...inCode, message: `The operations cannot be learned: ${failure.message}` };
  if (failure.isFinal) return { ...problem, remedy: 'Correct this, and reload.' };
  const cure = failure.message.includes('did not finish within') ? 'raise "startTimeout"' : 'check its address';
  return { ...problem, outage: true, remedy: `Bring the source up, or ${cure}. A running host keeps trying.` };
}

/** The last description of a plugin that passed the gate on this machine. It outlives the process. */
export class DescriptionCache {
  readonly #entries: CacheFolder<CacheEntry>;
  readonly #key: string;
  readonly #basis: string;
  #entry: CacheEntry | undefined;

  constructor(cacheDir: string, { build, config, descriptor, isOnPlatform }: DescribingPlugin) {
    this.#entries = new CacheFolder(join(cacheDir, 'learned'));
    this.#key = descriptor.file;
    this.#basis = fingerprintOfBytes(JSON.stringify([BUILDER, build.sources, config.values, isOnPlatform]));
    const entry = this.#entries.read(this.#key);
    this.#entry = entry?.format === FORMAT ? entry : undefined;
  }

  get learned(): Learned | undefined {
    return this.#entry?.lesson.learned;
  }

  /** The cached description, unless the plugin's code or config has changed since. */
  get repeatable(): DescribeResult | undefined {
    return this.#entry?.basis === this.#basis ? this.#entry.lesson : undefined;
  }

  async keep(described: DescribeResult): Promise<void> {
    if (described === this.repeatable) return;
    const entry = { format: FORMAT, basis: this.#basis, lesson: described };
    this.#entry = entry;
    this.#entries.write(this.#key, entry, await jsonInTurns(entry));
  }
}
