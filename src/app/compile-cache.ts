import { statSync } from 'node:fs';
import { join } from 'node:path';
import { type HostOptions, resolveSettings } from '../settings/settings.ts';

/** Node 20 lacks it. */
interface Modules {
  enableCompileCache?(directory: string): unknown;
}

/**
 * Has Node keep the compiled form of the modules that this thread imports from now on, in the project's cache folder. It
 * is for a process that Riser owns, and only saves time.
 */
export function useCompileCache(options: HostOptions): void {
  try {
    const { cacheDir } = resolveSettings(options);
    // Node runs what it finds there, and the folder may lie in a temporary one that other users can write to.
    const { uid } = statSync(cacheDir);
    if (uid !== (process.getuid?.() ?? uid)) return;
    (process.getBuiltinModule('node:module') as Modules).enableCompileCache?.(join(cacheDir, 'node'));
  } catch {
    // A project has no cache folder until its first load, which also reports bad options.
  }
}
