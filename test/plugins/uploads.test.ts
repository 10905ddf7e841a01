// The files of handlers, in threads and in processes, on a folder and on a bucket.
import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, readlinkSync, statSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { plugin, Project } from '../support/project.ts';
import { HostProcess, type Json } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';

const FILE = { $ref: 'riser:upload' };
const LARGE = 600_000;

const code = (prefix: string) => `
  import { createHash } from 'node:crypto';
  import { Readable } from 'node:stream';
  import { text } from 'node:stream/consumers';
  import { openUpload, readUpload, saveUpload } from 'riser-host/plugin';
  const pattern = (size) => Buffer.alloc(size, 'abcdefg');
  let fromSetup;
  export async function setup() { fromSetup = await text(openUpload(await saveUpload('set up'))); }
  export const ${prefix}Setup = () => ({ fromSetup });
  export async function ${prefix}Kinds() {
    const kinds = ['é', Buffer.from('é'), new Uint8Array([195, 169]).buffer, new File(['é'], 'a.txt', { type: 'text/plain' }),
      new Response('é').body, Readable.from(['é']), (async function* () { yield Buffer.of(195); yield Buffer.of(169); })(), ''];
    const files = await Promise.all(kinds.map((kind) => saveUpload(kind)));
    return { files: await Promise.all(files.map(async (file) => ({ ...file, text: String(await readUpload(file)) }))) };
  }
  export const ${prefix}Make = ({ size }) => saveUpload(pattern(size), { name: 'made.bin', type: 'x/y' });
  export async function ${prefix}Hash({ file, range }) {
    const hash = createHash('sha256');
    for await (const chunk of openUpload(await saveUpload(openUpload(file, range)))) hash.update(chunk);
    return { hash: hash.digest('hex') };
  }
  export const ${prefix}Bad = () => saveUpload({ rows: [] });
  export async function ${prefix}Stop({ file, how }) {
    await openUpload(file)[Symbol.asyncIterator]().next();
    return saveUpload((async function* () {
      yield pattern(${LARGE});
      if (how === 'throw') throw new Error('the source broke');
      if (how === 'exit') process.exit(1);
      if (how === 'kill') process.kill(process.pid, 'SIGKILL');
      await new Promise(() => {});
    })());
  }`;

const hashOf = (size: number, start = 0, end = size) =>
  createHash('sha256')
    .update(Buffer.alloc(size, 'abcdefg').subarray(start, end + 1))
    .digest('hex');

describe.for(['folder', 'sealed bucket'])('on a %s', (kind) => {
  const project = new Project({
    ...plugin('threaded', code('T'), { resident: true, activities: { TMake: { output: FILE } } }),
    ...plugin('apart', code('P'), { resident: true, isolation: 'process', activities: { PMake: { output: FILE } } }),
  });
  let host: HostProcess;
  let s3: S3Server | undefined;
  let store = project.path('store');
  beforeAll(async () => {
    if (kind !== 'folder') s3 = await S3Server.start();
    store = s3?.newStore().store ?? store;
    const env = s3 && {
      ...s3.env,
      AWS_MAX_ATTEMPTS: '1',
      BACKPLANE_TEMPORAL_ENCRYPTION_KEY: randomBytes(32).toString('base64'),
    };
    host = await HostProcess.start(project.dir, { args: ['--store', store, '--upload-quota', '30MB'], env });
  });
  afterAll(async () => {
    await host.stop();
    await s3?.close();
    project.remove();
  });

  describe.for(['T', 'P'])('%s', (prefix) => {
    const call = async (name: string, input?: object, timeout?: string): Promise<Json> =>
      (await host.call(prefix + name, input, { timeout })).body;

    test('every kind of content is saved, in setup too', async () => {
      expect(await call('Setup')).toEqual({ fromSetup: 'set up' });
      const plain = { id: expect.any(String), name: '', type: 'application/octet-stream', size: 2, text: 'é' };
      const named = { ...plain, name: 'a.txt', type: 'text/plain' };
      const empty = { ...plain, size: 0, text: '' };
      expect((await call('Kinds')).files).toEqual([plain, plain, plain, named, plain, plain, plain, empty]);
      expect(await call('Bad')).toMatchObject({ code: 'non-retryable', detail: expect.stringContaining('a stream') });
    });

    test('a file is read whole or in a range', async () => {
      const file = await call('Make', { size: LARGE });
      expect(file).toEqual({ id: expect.any(String), name: 'made.bin', type: 'x/y', size: LARGE });
      const ranges = [{}, { start: 5, end: 262_148 }, { end: 0 }, { start: LARGE - 1, end: 1e9 }, { start: LARGE }];
      for (const range of ranges as { start?: number; end?: number }[])
        expect(await call('Hash', { file, range })).toEqual({ hash: hashOf(LARGE, range.start, range.end) });
      expect((await call('Hash', { file, range: { start: 2, end: 1 } })).code).toBe('non-retryable');
    });

    test('a missing file is final', async () => {
      for (const id of [`1-${'0'.repeat(36)}`, '../audit'])
        expect(await call('Hash', { file: { id } })).toMatchObject({ code: 'non-retryable' });
    });

    if (kind === 'folder')
      test.for([
        ['stall', 'deadline'],
        ['exit', 'plugin-crashed'],
        ...(prefix === 'P' ? [['kill', 'plugin-crashed']] : [['throw', 'handler-error']]),
      ])('nothing is left open or half written after a %s', async ([how, failure]) => {
        const file = await call('Make', { size: 2 * LARGE });
        const before = readdirSync(`${store}/uploads`);
        expect((await call('Stop', { file, how }, how === 'stall' ? '300ms' : undefined)).code).toBe(failure);
        await vi.waitFor(() => expect(openBelow(store, host)).toEqual([]), 10_000);
        await vi.waitFor(() => expect(readdirSync(`${store}/unfinished`)).toEqual([]));
        const added = readdirSync(`${store}/uploads`).filter((id) => !before.includes(id));
        // A thread that starts again saves a small file in its setup.
        expect(added.filter((id) => statSync(`${store}/uploads/${id}`).size > 100)).toEqual([]);
      });
  });

  test('a store that is full or out is named, and the call may be retried', async () => {
    const { body: file } = await host.call('TMake', { size: 1 });
    await s3?.stop();
    const failed = await Promise.all([
      host.call('TMake', { size: 31 * 2 ** 20 }),
      host.call('PMake', { size: s3 ? 1 : 31 * 2 ** 20 }),
      ...(s3 ? [host.call('THash', { file })] : []),
    ]);
    for (const { body } of failed)
      expect(body).toMatchObject({
        code: 'storage-unavailable',
        retryable: true,
        detail: expect.stringContaining(store),
      });
  });
});

/** The files below a folder that a host has open. */
function openBelow(folder: string, { logs }: HostProcess) {
  const descriptors = `/proc/${logs.at(-1).pid}/fd`;
  const paths = readdirSync(descriptors).map((name) => readlinkSync(`${descriptors}/${name}`));
  return paths.filter((path) => path.startsWith(folder));
}
