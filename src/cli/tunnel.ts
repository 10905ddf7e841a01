// `riser dev --tunnel`: one of Cloudflare's quick tunnels, which need no account, before the public port.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, isIPv6 } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Settings } from '../settings/settings.ts';
import { plain } from './output.ts';

const PROGRAM = fileURLToPath(new URL('./tunnel-main.js', import.meta.url));

/** `cloudflared` itself gives up on its request after 15 s. */
const START_LIMIT_MS = 60_000;
const LINES_SHOWN = 5;

/** It stands alone in a box. Other lines name addresses too, such as that of the service which could not be reached. */
const ADDRESS = /\|\s+(https:\/\/[\w.-]+)\s+\|/;
const ERROR_LINE = /^\S+ (?:ERR|FTL) /;

/** Its variables can choose another origin or tunnel, or hide the address. Only those for reaching Cloudflare are kept. */
const DROPPED_VARIABLE = /^TUNNEL_(?!TRANSPORT_PROTOCOL$|EDGE_|REGION$)/;

const LOOPBACK_OF: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

export interface Tunnel {
  readonly publicUrl: string;
  /** The host must listen on this one, after a crash too. */
  readonly publicPort: number;
  stop(): Promise<void>;
}

/** Resolves once the tunnel has its address. `log` is told of the errors that come after that. */
export async function openTunnel(
  settings: Settings,
  stopped: AbortSignal,
  log: (line: string) => void,
): Promise<Tunnel> {
  const { address, port } = await freePublicAddress(settings);
  const host = LOOPBACK_OF[address] ?? address;
  const origin = `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const child = fork(PROGRAM, ['tunnel', '--url', origin, '--config', writeConfig(settings), '--no-autoupdate'], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !DROPPED_VARIABLE.test(name))),
    execArgv: [],
    // Ctrl-C must not reach it: the host's callers need it while the host drains.
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  const exited = once(child, 'exit');
  let isStopping = false;
  const stop = async (): Promise<void> => {
    isStopping = true;
    if (child.connected) child.disconnect();
    await exited;
  };

  let publicUrl: string | undefined;
  let outcome = 'has ended';
  let lines: string[] = [];
  const lastLines = (): string => lines.map((line) => `\n  ${line}`).join('');
  const starting = new Promise<string>((resolve, reject) => {
    const fail = (): void => reject(new Error(`There is no tunnel: cloudflared ${outcome}.${lastLines()}`));
    const onLine = (line: string): void => {
      lines = [...lines, plain(line)].slice(-LINES_SHOWN);
      if (publicUrl !== undefined && ERROR_LINE.test(line)) log(`cloudflared: ${plain(line)}`);
      publicUrl ??= ADDRESS.exec(line)?.[1];
      if (publicUrl !== undefined) resolve(publicUrl);
    };
    for (const output of [child.stdout!, child.stderr!]) createInterface(output).on('line', onLine);
    child.on('message', (message: string) => (outcome = message));
    child.on('close', () => {
      if (publicUrl === undefined) return fail();
      const remedy = 'The host goes on without its public address; start it again for a new one.';
      if (!isStopping) log(`riser: the tunnel is closed: cloudflared ${outcome}. ${remedy}${lastLines()}`);
    });
    stopped.addEventListener('abort', fail);
    setTimeout(() => {
      if (publicUrl !== undefined) return;
      outcome = `gave no address in ${START_LIMIT_MS / 1000} s`;
      fail();
    }, START_LIMIT_MS).unref();
  });
  try {
    return { publicUrl: await starting, publicPort: port, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The tunnel offers whatever listens there, so that must be neither another program nor another port of the host. */
async function freePublicAddress({ publicHost, publicPort, port, platform }: Settings): Promise<AddressInfo> {
  const refusal = (cause: string): Error =>
    new Error(`There is no tunnel: the public port ${publicPort} ${cause}. Choose another with --public-port.`);
  if (publicPort !== 0 && [port, platform.grpc?.port].includes(publicPort))
    throw refusal('is another port of the host');
  const probe = createServer().listen(publicPort, publicHost);
  await once(probe, 'listening').catch(({ code }: NodeJS.ErrnoException) => {
    throw refusal(code === 'EADDRINUSE' ? 'is in use' : `cannot be opened on ${publicHost} (${code})`);
  });
  const address = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return address;
}

/** Without a file of its own, `cloudflared` reads the user's, whose `ingress` rules would win over `--url`. */
function writeConfig({ cacheDir }: Settings): string {
  const file = join(cacheDir, 'cloudflared.yml');
  mkdirSync(cacheDir, { recursive: true });
  writeFileSync(file, 'no-autoupdate: true\n');
  return file;
}
