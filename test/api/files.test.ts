// Files through the operator's port, the client, the command and routes, on a folder and on a bucket.
import { randomBytes, randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { createClient, type Upload } from '../../src/client/index.ts';
import { Site } from '../flows/support/site.ts';
import { plugin } from '../support/project.ts';
import { riser } from '../support/riser.ts';
import { S3Server } from '../support/store.ts';

const [TOKEN, CALL_TOKEN] = ['operator-token-for-tests', 'call-token-for-tests'];
const FILE = { $ref: 'riser:upload' };
const BYTES = randomBytes(300_000);

const PLUGINS = {
  'plugins/typed/index.ts': `
    import { openUpload, saveUpload, type Upload } from 'riser-host/plugin';
    export async function Copy({ file }: { file: Upload }): Promise<Upload> {
      return saveUpload(openUpload(file), file);
    }`,
  ...plugin('written', 'export const Pass = (input) => input; export const Echo = (input) => input;', {
    activities: { Pass: { input: FILE, output: FILE } },
  }),
};

const route = (path: string, more: object, steps: object) => ({
  triggers: { t: { route: { path, recorded: false, ...more } } },
  steps,
});
const FLOWS = {
  copy: route(
    'copy',
    { body: { type: 'string', format: 'binary' } },
    {
      copied: { activity: 'Copy', input: { file: 't.body' } },
      passed: { activity: 'Pass', input: 'copied' },
      sent: { reply: { file: 'passed' } },
    },
  ),
  get: route('get', {}, { sent: { reply: { file: { id: 't.query.file' } } } }),
  bytes: route('bytes', {}, { sent: { after: ['t'], reply: { file: "b'abcdef'" } } }),
  json: route('json', {}, { sent: { reply: { body: 'size(t.body.items)' } } }),
};

describe.for(['folder', 'sealed bucket'])('on a %s', (kind) => {
  const site = new Site(FLOWS, PLUGINS, '');
  const client = () => createClient({ url: site.host.url, token: CALL_TOKEN });
  const operator = { authorization: `Bearer ${TOKEN}` };
  let s3: S3Server | undefined;
  let file: Upload;

  beforeAll(async () => {
    if (kind !== 'folder') s3 = await S3Server.start();
    const key = { BACKPLANE_TEMPORAL_ENCRYPTION_KEY: randomBytes(32).toString('base64') };
    const bucket = s3 && { ...s3.env, ...key, AWS_MAX_ATTEMPTS: '1', RISER_STORE: s3.newStore().store };
    const env = { ...bucket, RISER_TOKEN: TOKEN, RISER_CALL_TOKEN: CALL_TOKEN };
    await site.start({ env, args: ['--upload-quota', '10MB'] });
    await createClient({ url: site.host.url, token: TOKEN }).flows.command('activate');
    file = await client().files.upload(new File([BYTES], 'å "b".html', { type: 'text/html' }));
  });
  afterAll(async () => {
    await site.close();
    await s3?.close();
  });

  async function ask(path: string, headers: Record<string, string>, init: RequestInit = {}) {
    const response = await fetch(site.address(path), { ...init, headers });
    const bytes = Buffer.from(await response.arrayBuffer());
    return { status: response.status, headers: Object.fromEntries(response.headers), bytes };
  }

  test('the client gives a file to a call, and fetches the one that it returns', async () => {
    expect(file).toEqual({ id: expect.any(String), name: 'å "b".html', type: 'text/html', size: BYTES.length });
    const copy = await client().call<Upload>('Copy', { file });
    const fetched = async (range = {}) => buffer(await client().files.download(copy, range));
    expect((await fetched()).equals(BYTES)).toBe(true);
    expect(await fetched({ start: 70_000, end: 70_009 })).toEqual(BYTES.subarray(70_000, 70_010));
    expect(await fetched({ start: BYTES.length })).toHaveLength(0);
    const empty = await client().files.upload('');
    expect(await buffer(await client().files.download(empty))).toHaveLength(0);
    await expect(client().files.download({ id: '../audit' })).rejects.toMatchObject({ code: 'not-found' });
  });

  test("a file passes through a route's steps, and its reply takes ranges", async () => {
    const whole = await ask('copy', {}, { method: 'POST', body: BYTES });
    expect([whole.status, whole.headers['accept-ranges'], whole.bytes.equals(BYTES)]).toEqual([200, 'bytes', true]);

    const path = `get?file=${file.id}`;
    const { etag, 'content-length': length } = (await ask(path, {}, { method: 'HEAD' })).headers;
    expect([length, etag.includes(file.id)]).toEqual(['300000', false]);
    expect(await ask(path, { range: 'bytes=-10', 'if-range': etag })).toMatchObject({
      status: 206,
      headers: { 'content-range': 'bytes 299990-299999/300000' },
      bytes: BYTES.subarray(-10),
    });
    const other = await ask(path, { range: 'bytes=0-1', 'if-range': whole.headers.etag });
    expect([other.status, other.bytes.length]).toEqual([200, BYTES.length]);
    const past = await ask(path, { range: 'bytes=300000-' });
    expect([past.status, past.headers['content-range']]).toEqual([416, 'bytes */300000']);
    expect((await ask(path, { 'if-none-match': etag })).status).toBe(304);
    expect(String((await ask('bytes', { range: 'bytes=1-2' })).bytes)).toBe('bc');
  });

  test("a caller's own ids pass, and that of a stored file does not, in a body of any size", async () => {
    const own = (count: number) => Array.from({ length: count }, () => ({ id: `${Date.now()}-${randomUUID()}` }));
    for (const count of [2, 6000]) {
      expect((await site.post('json', { items: own(count) })).body).toBe(count);
      const { body } = await site.post('json', { items: [...own(count), { id: file.id }] });
      expect(body.violations).toEqual([{ path: `/items/${count}`, message: expect.stringContaining('a reference') }]);
    }
  });

  if (kind === 'folder') {
    test("the operator's port asks for a token and its own origin, and shows no file", async () => {
      const path = `/v1/files/${file.id}?name=a.png&type=image/png`;
      expect((await site.host.request(path)).status).toBe(401);
      const post = async (headers: Record<string, string>, body: BodyInit = 'x') =>
        (await site.host.request('/v1/files', { method: 'POST', body, headers })).status;
      expect(await post({})).toBe(401);
      expect(await post({ ...operator, origin: 'http://elsewhere.test' })).toBe(403);
      expect(await post(operator, new FormData())).toBe(400);
      expect(Object.fromEntries((await site.host.request(path, { headers: operator })).headers)).toMatchObject({
        'content-type': 'image/png',
        'content-disposition': 'attachment; filename="a.png"',
        'content-security-policy': 'sandbox',
        'x-content-type-options': 'nosniff',
      });
    });

    test('an upload that breaks, or finds no room, leaves nothing', async () => {
      const before = readdirSync(site.project.path('.riser/uploads'));
      async function* breaking() {
        yield BYTES;
        await vi.waitUntil(() => readdirSync(site.project.path('.riser/unfinished')).length > 0, 10_000);
        throw new Error('the source broke');
      }
      await expect(client().files.upload(breaking())).rejects.toThrow('the source broke');
      const large = Readable.from(Array<Buffer>(60).fill(BYTES));
      await expect(client().files.upload(large)).rejects.toMatchObject({ code: 'storage-unavailable' });
      await vi.waitUntil(() => readdirSync(site.project.path('.riser/unfinished')).length === 0, 10_000);
      expect(readdirSync(site.project.path('.riser/uploads'))).toEqual(before);
    });

    test('the command gives local files, and saves returned ones under safe names', async () => {
      const env = { RISER_URL: site.host.url, RISER_TOKEN: TOKEN };
      const run = (...args: string[]) => riser(args, { cwd: site.project.dir, env });
      const read = (name: string) => readFileSync(site.project.path(name), 'utf8');
      site.project.write({ 'a.txt': 'hello', 'out/a.txt': 'earlier' });
      const named = (await run('files', 'put', 'a.txt', '--name', '../.profile')).stdout;
      const [echoed] = await Promise.all([
        run('call', 'Echo', `{"b":${named}}`, '--direct', '--file', 'list.0=a.txt', '--save', 'out'),
        run('run', 'copy', '--fire', 't', '--file', 'body=a.txt', '--save', 'fired.txt'),
        run('files', 'get', JSON.parse(named).id, 'got.txt'),
      ]);
      expect(echoed.json().list).toEqual([{ id: expect.any(String), name: 'a.txt', type: 'text/plain', size: 5 }]);
      const saved = ['out/a.txt', 'out/a-2.txt', 'out/profile', 'fired.txt', 'got.txt'];
      expect(saved.map(read)).toEqual(['earlier', 'hello', 'hello', 'hello', 'hello']);
    });
  } else
    test('in an outage a stranger is told to try again, the log names the store, and other requests go on', async () => {
      await s3!.stop();
      const answers = await Promise.all([
        site.call(`get?file=${file.id}`),
        site.call('copy', { method: 'POST', body: BYTES }),
        site.post('json', { items: [{ id: file.id }] }),
      ]);
      for (const { body } of answers)
        expect(body).toMatchObject({ status: 503, retryable: true, detail: 'the store cannot take the request' });
      await site.host.logged(/was not sent: the store s3:/);
      expect((await site.post('json', { items: [{ id: 7 }] })).body).toBe(1);
      await expect(client().files.download(file)).rejects.toThrow('the store s3:');
    });
});
