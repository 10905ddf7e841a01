import { resolve } from 'node:path';

export interface BucketAddress {
  readonly bucket: string;
  /** Empty, or ends in a slash. */
  readonly prefix: string;
}

const BUCKET = /^s3:\/\/([\w.-]+)(?:\/([^?#]*))?$/i;

/** A folder's whole path, or a bucket's address in its one spelling. */
export function resolveStore(given: string): string {
  if (!/^[a-z][a-z\d+.-]+:/i.test(given)) return resolve(given);
  const address = bucketOf(given);
  if (!address || /(?:^|\/)\.\.?\//.test(address.prefix)) {
    throw new Error(
      'The store is a folder, or a bucket as in s3://bucket/prefix. ' +
        'The address of an S3 server goes in AWS_ENDPOINT_URL, and its keys in the other AWS_* variables.',
    );
  }
  return `s3://${address.bucket}/${address.prefix}`.slice(0, -1);
}

/** Undefined for a folder. */
export function bucketOf(store: string): BucketAddress | undefined {
  const [, bucket, path = ''] = BUCKET.exec(store) ?? [];
  const folders = path.split('/').filter(Boolean);
  return bucket === undefined ? undefined : { bucket, prefix: folders.map((name) => `${name}/`).join('') };
}
