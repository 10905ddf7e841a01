import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { testProgram } from '../../scripts/setup/test-programs.js';
import { freePort } from '../../src/cli/local-temporal/dev-server.ts';
import { fileIdsIn } from '../../src/store/file-ids.ts';
import { FileStore } from '../../src/store/files.ts';
import { openStore } from '../../src/store/open.ts';
import { Exceeded } from '../../src/telemetry/metrics.ts';

const BUCKET = 'riser';
const [KEY_ID, SECRET] = ['test-id', 'test-secret'];

/** A real S3 server on loopback, with one bucket. */
export class S3Server {
  /** For a host or a command that is to use it. */
  readonly env: Record<string, string>;
  readonly #port: number;
  readonly #root = mkdtempSync(join(tmpdir(), 'riser-s3-'));
  #process: ChildProcess | undefined;
  #stores = 0;

  private constructor(port: number) {
    this.#port = port;
    mkdirSync(join(this.#root, BUCKET));
    this.env = {
      AWS_ENDPOINT_URL: `http://127.0.0.1:${port}`,
      AWS_ACCESS_KEY_ID: KEY_ID,
      AWS_SECRET_ACCESS_KEY: SECRET,
      AWS_EC2_METADATA_DISABLED: 'true',
    };
  }

  static async start() {
    const server = new S3Server(await freePort());
    await server.start();
    return server;
  }

  /** A value for `--store` that no other test has, and the folder in which the server keeps its objects. */
  newStore() {
    const prefix = `store-${++this.#stores}`;
    return { store: `s3://${BUCKET}/${prefix}`, folder: join(this.#root, BUCKET, prefix) };
  }

  /** Starts it again after `stop`, with the same port and objects. */
  async start() {
    const address = ['--addr', `127.0.0.1:${this.#port}`, '--auth-key', `${KEY_ID},${SECRET}`];
    // Its ETags are otherwise hashes, for which it reads a whole object at each request.
    const options = ['--config', '/dev/null', '--etag-hash', ''];
    const server = spawn(testProgram('rclone'), ['serve', 's3', ...address, ...options, this.#root], {
      stdio: 'ignore',
    });
    this.#process = server;
    while (!(await isOpen(this.#port))) {
      if (server.exitCode !== null) throw new Error(`rclone ended with ${server.exitCode}`);
      await sleep(50);
    }
  }

  /** It keeps its connections, and answers nothing until `SIGCONT`. */
  signal(signal: 'SIGSTOP' | 'SIGCONT') {
    this.#process!.kill(signal);
  }

  async stop() {
    if (this.#process?.kill('SIGKILL')) await once(this.#process, 'exit');
  }

  async close() {
    await this.stop();
    rmSync(this.#root, { recursive: true, force: true });
  }
}

async function isOpen(port: number) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** The files of a service whose store is that folder. */
export function filesIn(
  folder: string,
  {
    service = 'shop',
    namespace = 'default',
    keepUploadsMs = 60_000,
    uploadQuotaBytes = undefined as number | undefined,
  } = {},
) {
  const store = openStore({ store: folder, stateDir: folder, env: {}, keys: [] });
  return new FileStore(store, { service, keepUploadsMs, uploadQuotaBytes }, () => namespace, new Exceeded());
}

/** The ids of the files in a folder that is a store, or that `S3Server` keeps one in. */
export function idsIn(folder: string) {
  const uploads = join(folder, 'uploads');
  return existsSync(uploads) ? readdirSync(uploads).flatMap(fileIdsIn).sort() : [];
}
