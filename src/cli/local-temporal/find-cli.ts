import { accessSync, constants, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { CLI_VERSION, downloadCli } from './download.ts';

export const INSTALL_ADVICE =
  'Install the Temporal CLI (https://docs.temporal.io/cli, or `brew install temporal`) so that `temporal` is on ' +
  'PATH, or use a running server with --temporal ADDRESS.';

export interface FindOptions {
  /** Told when a download begins, since it takes a while. */
  log?: (message: string) => void;
  /** Stands in for Temporal's download site. */
  downloadSite?: string;
}

/** The path of a Temporal CLI: the one on PATH, else the cached one, else a fresh download. */
export async function findTemporalCli({ log, downloadSite }: FindOptions = {}): Promise<string> {
  const installed = installedTemporalCli();
  if (installed) return installed;

  const destination = cachedCliPath();
  log?.(`Downloading Temporal CLI ${CLI_VERSION} to ${destination}`);
  try {
    await downloadCli(destination, downloadSite);
  } catch (error) {
    const reason = (error as Error).message;
    throw new Error(`No Temporal CLI is on PATH, and downloading one failed: ${reason}. ${INSTALL_ADVICE}`, {
      cause: error,
    });
  }
  return destination;
}

/** A CLI that is already on this machine. Never touches the network. */
export function installedTemporalCli(): string | undefined {
  return findOnPath('temporal') ?? [cachedCliPath()].find(isProgram);
}

export function cachedCliPath(): string {
  return join(userCacheDir(), 'riser', `temporal-${CLI_VERSION}`, programFile('temporal'));
}

export function findOnPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, programFile(name))).find(isProgram);
}

function userCacheDir(): string {
  const { XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (XDG_CACHE_HOME) return XDG_CACHE_HOME;
  if (process.platform === 'win32' && LOCALAPPDATA) return LOCALAPPDATA;
  return join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
}

function programFile(name: string): string {
  return process.platform === 'win32' ? `${name}.exe` : name;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
