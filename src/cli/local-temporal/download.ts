import { execFile } from 'node:child_process';
import { chmod, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';

export const CLI_VERSION = '1.7.0';

const OFFICIAL_SITE = 'https://temporal.download';
const ANSWER_LIMIT_MS = 10_000;
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, string>> = { x64: 'amd64', arm64: 'arm64' };
const PLATFORMS: Partial<Record<NodeJS.Platform, string>> = { linux: 'linux', darwin: 'darwin', win32: 'windows' };

interface Release {
  archiveUrl: string;
  fileToExtract: string;
}

/**
 * Fetches the CLI as Temporal's SDKs do: the site names an archive for the platform, and the file to take from it.
 * The program reaches `destination` by one rename, so a broken or concurrent download never leaves half of it there.
 */
export async function downloadCli(destination: string, site = OFFICIAL_SITE): Promise<void> {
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
