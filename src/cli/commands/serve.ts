// The two commands that run a host.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { DebugAddress, DebugServer } from '../../app/debugger/server.ts';
import { Supervisor } from '../../app/supervision/supervisor.ts';
import { parseSize } from '../../common/quantities.ts';
import { isLoopback } from '../../settings/platform.ts';
import { type HostOptions, resolveSettings, type Settings } from '../../settings/settings.ts';
import { asDebugAddress, DEFAULT_DEBUG_ADDRESS, takeNodeInspector } from '../inspect.ts';
import type { LocalTemporal } from '../local-temporal/server.ts';
import { asMilliseconds, dirOption, stateDirOption, storeOption } from '../options.ts';
import { paint, table } from '../output.ts';
import type { Tunnel } from '../tunnel.ts';

/** The flags that `serve` and `dev` share, as commander gives them. Only these differ in name from a host's options. */
interface HostFlags extends HostOptions {
  drain?: number;
  keepUploads?: number;
  keepEvents?: number;
  uploadQuota?: number;
  memory?: number;
}

interface DevFlags extends HostFlags {
  inspect?: DebugAddress | true;
  tunnel?: true;
}

export function addServe(program: Command): void {
  withHostFlags(program.command('serve'))
    .description('run the production host; SIGHUP reloads it')
    .option('--strict', 'exit if anything is refused')
    .action(async (flags: HostFlags) => {
      // Under `node --inspect`, the host's process is the one to profile.
      const inspected = await takeNodeInspector();
      if (inspected) process.execArgv.push(`--inspect=${inspected.host.replace(/.*:.*/, '[$&]')}:${inspected.port}`);
      process.exitCode = await new Supervisor(hostOptionsOf(flags)).run();
    });
}

export function addDev(program: Command): void {
  withHostFlags(program.command('dev'))
    .description('run a host that reloads on save, with a local Temporal unless given one')
    .option(
      '--inspect [[host:]port]',
      "let a debugger attach to plugins' handlers (default: 127.0.0.1:9229)",
      asDebugAddress,
    )
    .addOption(new Option('--tunnel', 'put the public port on the internet with cloudflared').conflicts('publicUrl'))
    .action(dev);
}

async function dev({ inspect, tunnel: wantsTunnel, ...flags }: DevFlags): Promise<void> {
  const options = { ...hostOptionsOf(flags), record: false, watch: true, types: true };
  const settings = resolveSettings(options);
  if (wantsTunnel && settings.temporal === false)
    throw new Error('A host with --no-temporal serves no routes, so it has no use for --tunnel.');

  // A signal while Temporal or the tunnel starts must not leave it running.
  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => interruption.abort());
  const nodeAddress = await takeNodeInspector();
  const debug = await openDebugger(
    inspect === true ? (nodeAddress ?? DEFAULT_DEBUG_ADDRESS) : (inspect ?? nodeAddress),
  );
  let local: LocalTemporal | undefined;
  let tunnel: Tunnel | undefined;
  try {
    local = await localTemporal(settings);
    if (wantsTunnel) tunnel = await tunnelTo(settings, interruption.signal);
    if (interruption.signal.aborted) return;
    const publicly = tunnel && { publicUrl: tunnel.publicUrl, publicPort: tunnel.publicPort };
    const supervisor = new Supervisor(
      { ...options, ...publicly, temporal: local?.address ?? options.temporal },
      (url) => greet(url, local, tunnel),
      debug?.agentUrl,
    );
    process.exitCode = await supervisor.run();
  } finally {
    debug?.close();
    await Promise.all([tunnel?.stop(), local?.stop()]);
  }
}

async function openDebugger(address: DebugAddress | undefined): Promise<DebugServer | undefined> {
  if (!address) return undefined;
  const { DebugServer } = await import('../../app/debugger/server.ts');
  const server = await DebugServer.open(address);
  // Editors look for Node's own words.
  process.stderr.write(`Debugger listening on ${server.url}\n`);
  if (!isLoopback(address.host))
    process.stderr.write(`Whoever can reach ${address.host} can run any code through it.\n`);
  return server;
}

async function localTemporal({ temporal, env, stateDir }: Settings): Promise<LocalTemporal | undefined> {
  if (temporal !== undefined || env.TEMPORAL_ADDRESS || env.TEMPORAL_PROFILE) return undefined;
  const { startLocalTemporal } = await import('../local-temporal/server.ts');
  return startLocalTemporal({ stateDir, log: (message) => process.stderr.write(`${message}\n`) });
}

/** Undefined if a signal comes first. */
async function tunnelTo(settings: Settings, interrupted: AbortSignal): Promise<Tunnel | undefined> {
  const { openTunnel } = await import('../tunnel.ts');
  if (interrupted.aborted) return undefined;
  const log = (line: string): void => void process.stderr.write(`${line}\n`);
  log('Starting a tunnel with cloudflared');
  return openTunnel(settings, interrupted, log).catch((error: Error) =>
    interrupted.aborted ? undefined : Promise.reject(error),
  );
}

function greet(url: string | undefined, local: LocalTemporal | undefined, tunnel: Tunnel | undefined): void {
  const rows = [['Host', url ?? '']];
  if (tunnel) rows.push(['Public', tunnel.publicUrl]);
  if (local) rows.push(['Temporal', local.address], ['Temporal UI', local.uiUrl ?? '']);
  const title = `${paint('green', 'Riser is ready.', process.stderr)} Save a plugin to reload it, and try "riser ls".`;
  process.stderr.write(['', title, ...table(rows).map((row) => `  ${row}`), '', ''].join('\n'));
}

function withHostFlags(command: Command): Command {
  return command
    .addOption(dirOption())
    .addOption(stateDirOption())
    .addOption(storeOption())
    .option('--temporal <address>', "Temporal's address (default: its usual variables)")
    .option('--no-temporal', 'take direct calls only')
    .option('--namespace <name>', "Temporal's namespace (default: its usual variables, or default)")
    .option('--service <name>', 'the task queue (default: $RISER_SERVICE, or riser)')
    .option('--host <address>', "the address of the operator's port; any but loopback needs RISER_TOKEN", '127.0.0.1')
    .option('--port <port>', "the operator's port, or 0 for any free one", asPort, 7400)
    .option('--public-host <address>', 'the address of the port that serves routes', '127.0.0.1')
    .option('--public-port <port>', 'that port, or 0 for any free one (default: 7401)', asPort)
    .option('--public-url <url>', 'the address that a proxy or a tunnel gives that port')
    .option('--tenant <name>', 'routes are served below /connect/<tenant>/', 'local')
    .option('--keep-uploads <time>', 'how long uploaded files are kept (default: 7d)', asMilliseconds)
    .option('--upload-quota <size>', "the most that they may take (default: half of a folder's disk)", asBytes)
    .option(
      '--keep-events <time>',
      'how long an event that comes before its wait is kept (default: 24h)',
      asMilliseconds,
    )
    .option('--memory <size>', "what the host's budgets are shares of (default: its container's limit)", asBytes)
    .option('--grpc-port <port>', "open the platform's direct runtime on this port (default: 9400 with Consul)", asPort)
    .option('--grpc-host <address>', 'its address; any but loopback needs BACKPLANE_INTERNAL_SECRET')
    .option('--consul <address>', 'join the platform through this Consul agent (default: $BACKPLANE_CONSUL_ADDR)')
    .option('--require-encryption', 'refuse payloads from Temporal that are not sealed')
    .option('--drain <time>', 'how long calls may go on after a stop signal (default: 10s)', asMilliseconds)
    .addOption(
      new Option('--log-level <level>', '(default: info)').choices(['debug', 'info', 'warn', 'error', 'silent']),
    );
}

function hostOptionsOf({ drain, keepUploads, keepEvents, uploadQuota, memory, ...flags }: HostFlags): HostOptions {
  return {
    ...flags,
    drainMs: drain,
    keepUploadsMs: keepUploads,
    keepEventsMs: keepEvents,
    uploadQuotaBytes: uploadQuota,
    memoryBytes: memory,
  };
}

function asPort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError('A port is a number from 0 to 65535.');
  return Number(text);
}

function asBytes(text: string): number {
  const bytes = parseSize(text);
  if (!bytes) throw new InvalidArgumentError('Give a size with its unit, such as 512MB or 2GB.');
  return bytes;
}
