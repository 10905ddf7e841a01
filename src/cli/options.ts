import { InvalidArgumentError, Option } from 'commander';
import { parseDuration, parseSize } from '../plugins/quantities.ts';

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
