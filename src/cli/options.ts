import { InvalidArgumentError, Option } from 'commander';
import { parseDuration, parsePriority } from '../common/quantities.ts';

export const dirOption = (): Option => new Option('--dir <dir>', 'the project').default('.');

export const storeOption = (): Option =>
  new Option('--store <place>', 'a folder, or s3://bucket/prefix (default: RISER_STORE, else the state folder)');

export const stateDirOption = (): Option =>
  new Option('--state-dir <dir>', 'where state and caches go (default: .riser in the project)');

export const jsonOption = (): Option => new Option('--json', 'print JSON');

export function asMilliseconds(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError('Give a time with its unit, such as 10s or 500ms.');
  return ms;
}

export function asPriority(text: string): number {
  const priority = parsePriority(text);
  if (priority === undefined) throw new InvalidArgumentError('Give a whole number from 1 to 5.');
  return priority;
}
