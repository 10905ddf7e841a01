import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** Files that editors, tools and running plugins write beside the source. A change in one reloads nothing. */
const INCIDENTAL = /^\.|^#|~$|\.(?:gen\.ts|log|tmp|sw[a-p]|(?:db|sqlite3?)(?:-\w+)?)$/;

const MAX_STAMPED_FILES = 5000;

export function isIncidental(name: string): boolean {
  return INCIDENTAL.test(name);
}

/** What a file holds, in short. A file that cannot be read has a fingerprint too, so that its arrival is noticed. */
export function fingerprintOf(file: string): string {
  try {
    return existsSync(file) ? fingerprintOfBytes(readFileSync(file)) : '';
  } catch {
    return '';
  }
}

export function fingerprintOfBytes(bytes: Uint8Array | string): string {
  return hash('sha256', bytes, 'base64url');
}

/**
 * Changes whenever a file in a folder is added, removed or saved, including those that a plugin reads by itself.
 * Installed packages count as one entry, through the folder that holds them.
 */
export function stampOf(folder: string): string {
  const lines: string[] = [];
  const folders = [folder];
  for (const current of folders) {
    if (lines.length > MAX_STAMPED_FILES || !existsSync(current)) break;
    for (const entry of readdirSync(current, { withFileTypes: true })) {
      if (isIncidental(entry.name)) continue;
      const path = join(current, entry.name);
      if (entry.isDirectory() && entry.name !== 'node_modules') folders.push(path);
      else lines.push(`${path} ${statSync(path, { throwIfNoEntry: false })?.ctimeMs}`);
    }
  }
  return fingerprintOfBytes(lines.join('\n'));
}
