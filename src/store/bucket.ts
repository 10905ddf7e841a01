import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import type { GetObjectCommandOutput, S3, S3ClientConfig, S3ServiceException } from '@aws-sdk/client-s3';
import { lazy } from '../common/memo.ts';
import type { Environment } from '../settings/platform.ts';
import type { BucketAddress } from '../settings/store.ts';
import { Liveness } from './liveness.ts';
import {
  type ByteRange,
  type Content,
  isInRange,
  type KeyRange,
  type OpenObject,
  type Store,
  type StoredObject,
  storeFault,
  writeTo,
} from './store.ts';

const require = createRequire(import.meta.url);

/** S3 takes 10,000 parts, so an object can have 80 GB. A write holds one more part than it sends at once. */
const PARTS = { partSize: 8 * 1024 * 1024, queueSize: 2 };

const CONNECTIONS = {
  connectionTimeout: 5000,
  socketTimeout: 15_000,
  // A download holds its connection for as long as its reader takes, and must not make other requests wait.
  httpAgent: { maxSockets: Infinity },
  httpsAgent: { maxSockets: Infinity },
};

/** There is no such object. */
const PROBED_KEY = 'hosts/probe';

/** The objects below a prefix of an S3 bucket. AWS's client loads at the first request. */
export class BucketStore implements Store {
  readonly name: string;
  readonly #bucket: string;
  readonly #prefix: string;
  readonly #client: () => S3;

  constructor(name: string, { bucket, prefix }: BucketAddress, env: Environment) {
    this.name = name;
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#client = lazy(() => guarded(clientFor(env), this.#at(PROBED_KEY)));
  }

  write(key: string, content: Content): Promise<void> {
    return writeTo(this, content, async (source) => {
      const { Upload } = require('@aws-sdk/lib-storage') as typeof import('@aws-sdk/lib-storage');
      const Body = source instanceof Uint8Array ? source : Readable.from(source, { objectMode: false });
      return new Upload({ client: this.#client(), params: { ...this.#at(key), Body }, ...PARTS }).done();
    });
  }

  async open(key: string, range?: ByteRange): Promise<OpenObject | undefined> {
    let answer: GetObjectCommandOutput;
    try {
      answer = await this.#get(key, range);
    } catch (error) {
      const { name } = error as Error;
      if (name === 'NoSuchKey') return undefined;
      if (statusOf(error) !== 416) throw storeFault(this, 'read', error);
      const object = await this.stat(key);
      return object && { size: object.size, content: Readable.from([]) };
    }
    const size = Number(answer.ContentRange?.split('/')[1] ?? answer.ContentLength);
    // A connection may break before anything reads from it.
    const body = (answer.Body as Readable).on('error', () => {});
    const content = Readable.from(this.#resuming(key, answer, range), { objectMode: false });
    return { size, content: content.once('close', () => body.destroy()) };
  }

  async stat(key: string): Promise<StoredObject | undefined> {
    try {
      const { ContentLength, LastModified } = await this.#client().headObject(this.#at(key));
      return { key, size: ContentLength!, modifiedAt: LastModified!.getTime() };
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw storeFault(this, 'read', error);
    }
  }

  async *list(folder: string, range?: KeyRange): AsyncGenerator<StoredObject> {
    const Prefix = `${this.#prefix}${folder}/`;
    const request = { Bucket: this.#bucket, Prefix, StartAfter: range?.after && Prefix + range.after };
    let next: string | undefined;
    do {
      const page = await this.#ask('read', (client) => client.listObjectsV2({ ...request, ContinuationToken: next }));
      for (const { Key, Size, LastModified } of page.Contents ?? [])
        if (isInRange(Key!.slice(Prefix.length), range))
          yield { key: Key!.slice(this.#prefix.length), size: Size!, modifiedAt: LastModified!.getTime() };
      // S3 lists keys in their order.
      const last = page.Contents?.at(-1)?.Key?.slice(Prefix.length) ?? '';
      next = isInRange(last, { before: range?.before }) ? page.NextContinuationToken : undefined;
    } while (next);
  }

  async remove(key: string): Promise<void> {
    await this.#ask('written', (client) => client.deleteObject(this.#at(key)));
  }

  /** Only uploads are large enough for parts. One page is enough, since each sweep asks again. */
  removeUnfinished(before: number): Promise<void> {
    return this.#ask('written', async (client) => {
      const Bucket = this.#bucket;
      const listed = await client
        .listMultipartUploads({ Bucket, Prefix: `${this.#prefix}uploads/` })
        // Some servers say so of a bucket that has never had an upload in parts.
        .catch((error: Error) => (error.name === 'NoSuchUpload' ? undefined : Promise.reject(error)));
      for (const { Key, UploadId, Initiated } of listed?.Uploads ?? [])
        if (Initiated!.getTime() < before) await client.abortMultipartUpload({ Bucket, Key, UploadId });
    });
  }

  /** A connection is closed when its reader is slow, so a download goes on from where it broke, if it got anywhere. */
  async *#resuming(key: string, first: GetObjectCommandOutput, range?: ByteRange): AsyncGenerator<Buffer> {
    let start = range?.start ?? 0;
    const end = start + first.ContentLength! - 1;
    for (let answer = first; start <= end;) {
      const from = start;
      try {
        for await (const chunk of answer.Body as AsyncIterable<Buffer>) {
          start += chunk.length;
          yield chunk;
        }
        if (start <= end) throw new Error('an answer was cut short');
      } catch (error) {
        if (start === from && answer !== first) throw storeFault(this, 'read', error);
        if (start <= end) answer = await this.#ask('read', () => this.#get(key, { start, end }, first.ETag));
      }
    }
  }

  #get(key: string, range: ByteRange | undefined, version?: string): Promise<GetObjectCommandOutput> {
    const Range = range && `bytes=${range.start}-${range.end ?? ''}`;
    return this.#client().getObject({ ...this.#at(key), Range, IfMatch: version });
  }

  #at(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#bucket, Key: this.#prefix + key };
  }

  async #ask<Result>(attempt: 'read' | 'written', request: (client: S3) => Promise<Result>): Promise<Result> {
    try {
      return await request(this.#client());
    } catch (error) {
      throw storeFault(this, attempt, error);
    }
  }
}

/** The client reads the process's variables itself. A host may have been given others, as by `.env`. */
function clientFor(env: Environment): S3 {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
  if (endpoint && !/^https?:\/\//i.test(endpoint))
    throw new Error('AWS_ENDPOINT_URL must begin with http:// or https://');
  const config: S3ClientConfig = {
    endpoint,
    // Few servers but AWS's have a host name for each bucket.
    forcePathStyle: endpoint !== undefined,
    profile: env.AWS_PROFILE || undefined,
    // A profile may name the region. Any will do to begin with, since AWS then says which is right.
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || (env.AWS_PROFILE ? undefined : 'us-east-1'),
    followRegionRedirects: true,
    credentials:
      accessKeyId && secretAccessKey
        ? { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined }
        : undefined,
    // The signature covers the content already, and many servers refuse the newer checksums.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    requestHandler: CONNECTIONS,
  };
  // The client is pinned to a version that supports Node 20, and would warn in the midst of the log that later ones do not.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  return new (require('@aws-sdk/client-s3') as typeof import('@aws-sdk/client-s3')).S3(config);
}

function guarded(client: S3, probed: { Bucket: string; Key: string }): S3 {
  const liveness = new Liveness((abortSignal) => client.headObject(probed, { abortSignal }));
  // At this step a request is seen once, with all its retries.
  client.middlewareStack.add(
    (next) => (request) => (request.input === probed ? next(request) : liveness.guard(() => next(request))),
    { step: 'initialize', priority: 'high' },
  );
  return client;
}

function statusOf(error: unknown): number | undefined {
  return (error as Partial<S3ServiceException>).$metadata?.httpStatusCode;
}
