import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';

export const INSTALL_ADVICE =
  'Install the Temporal CLI (https://docs.temporal.io/cli, or `brew install temporal`) so that `temporal` is on ' +
  'PATH, or use a running server with --temporal ADDRESS.';

export const CLI_VERSION = '1.7.0';

const OFFICIAL_SITE = 'https://temporal.download';
const ANSWER_LIMIT_MS = 10_000;
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, string>> = { x64: 'amd64', arm64: 'arm64' };
const PLATFORMS: Partial<Record<NodeJS.Platform, string>> = { linux: 'linux', darwin: 'darwin', win32: 'windows' };

interface Release {
  archiveUrl: string;
  fileToExtract: string;
}

interface FindOptions {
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

/**
 * Fetches the CLI as Temporal's SDKs do: the site names an archive for the platform, and the file to take from it.
 * The program reaches `destination` by one rename, so a broken or concurrent download never leaves half of it there.
 */
async function downloadCli(destination: string, site = OFFICIAL_SITE): Promise<void> {
  const release = (await (await get(releaseUrl(site))).json()) as Release;
  await mkdir(dirname(destination), { recursive: true });
  const staging = await mkdtemp(`${destination}-download-`);
  try {
    const archive = await get(release.archiveUrl);
    await writeFile(join(staging, 'cli.tar.gz'), archive.body ?? '');
    await promisify(execFile)('tar', ['-xzf', 'cli.tar.gz'], { cwd: staging });
    const program = join(staging, basename(release.fileToExtract));
    await chmod(program, 0o755);
    await rename(program, destination);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

function releaseUrl(site: string): string {
  const platform = PLATFORMS[process.platform];
  const arch = ARCHITECTURES[process.arch];
  if (!platform || !arch) throw new Error(`Temporal has no build for ${process.platform} on ${process.arch}`);
  return `${site}/cli/v${CLI_VERSION}?${new URLSearchParams({ platform, arch, format: 'tar.gz' }).toString()}`;
}

/** The time limit covers connecting and the headers only: a large body may take long on a slow line. */
async function get(url: string): Promise<Response> {
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(new Error(`no answer in ${ANSWER_LIMIT_MS / 1000} s`)), ANSWER_LIMIT_MS);
  try {
    const response = await fetch(url, { signal: request.signal });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return response;
  } catch (error) {
    const { message } = ((error as Error).cause ?? error) as Error;
    throw new Error(`${url}: ${message}`, { cause: error });
  } finally {
    clearTimeout(timer);
  }
}
