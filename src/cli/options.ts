import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseDuration, parseSize } from '../common/quantities.ts';
import type { PlatformOptions } from '../settings/platform.ts';
import type { HostOptions } from '../settings/settings.ts';

export const dirOption = (): Option => new Option('--dir <dir>', 'the project').default('.');

export const stateDirOption = (): Option =>
  new Option('--state-dir <dir>', 'where state and caches go (default: .riser in the project)');

export const urlOption = (): Option =>
  new Option('--url <url>', 'the host (default: $RISER_URL or http://127.0.0.1:7400)');

export const jsonOption = (): Option => new Option('--json', 'print JSON');

export function asPort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError('A port is a number from 0 to 65535.');
  return Number(text);
}

export function asMilliseconds(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError('Give a time with its unit, such as 10s or 500ms.');
  return ms;
}

export function asBytes(text: string): number {
  const bytes = parseSize(text);
  if (!bytes) throw new InvalidArgumentError('Give a size with its unit, such as 512MB or 2GB.');
  return bytes;
}

/** The flags that `serve` and `dev` share, as commander gives them. */
export type HostFlags = Pick<
  HostOptions,
  'dir' | 'stateDir' | 'service' | 'temporal' | 'namespace' | 'host' | 'port' | 'logLevel'
> &
  PlatformOptions &
  Pick<HostOptions, 'publicHost' | 'publicPort' | 'publicUrl' | 'tenant'> & {
    drain?: number;
    keepUploads?: number;
    uploadQuota?: number;
    memory?: number;
  };

export function withHostFlags(command: Command): Command {
  return command
    .addOption(dirOption())
    .addOption(stateDirOption())
    .option('--temporal <address>', "Temporal's address (default: its usual variables)")
    .option('--no-temporal', 'take direct calls only')
    .option('--namespace <name>', "Temporal's namespace (default: its usual variables, or default)")
    .option('--service <name>', 'the task queue', 'riser')
    .option('--host <address>', "the address of the operator's port; any but loopback needs RISER_TOKEN", '127.0.0.1')
    .option('--port <port>', "the operator's port, or 0 for any free one", asPort, 7400)
    .option('--public-host <address>', 'the address of the port that serves routes', '127.0.0.1')
    .option('--public-port <port>', 'that port, or 0 for any free one (default: 7401)', asPort)
    .option('--public-url <url>', 'the address that a proxy or a tunnel gives that port')
    .option('--tenant <name>', 'routes are served below /connect/<tenant>/', 'local')
    .option('--keep-uploads <time>', 'how long uploaded files are kept (default: 7d)', asMilliseconds)
    .option('--upload-quota <size>', 'the most that they may take (default: half of their disk)', asBytes)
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

export function hostOptionsOf({ drain, keepUploads, uploadQuota, memory, ...flags }: HostFlags): HostOptions {
  return { ...flags, drainMs: drain, keepUploadsMs: keepUploads, uploadQuotaBytes: uploadQuota, memoryBytes: memory };
}
