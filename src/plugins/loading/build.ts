import { existsSync } from 'node:fs';
import { readDescriptor } from '../descriptor/read-descriptor.ts';
import type { Build } from '../plugin.ts';
import { Refusal } from '../problem.ts';
import { bundle } from './bundle.ts';
import { fingerprintOf } from './fingerprint.ts';

/** Reads a plugin's descriptor and compiles its code, without running any of it. */
export async function buildPlugin(folder: string): Promise<Build> {
  if (!existsSync(folder)) {
    throw new Refusal([{ file: folder, message: 'The link leads nowhere', remedy: "Point it at a plugin's folder." }]);
  }
  // Each file is fingerprinted before it is read, so that a save in between leaves the build stale, never wrong.
  const sources: Record<string, string> = {};
  const onRead = (file: string): void => {
    sources[file] ??= fingerprintOf(file);
  };
  const descriptor = readDescriptor(folder, onRead);
  return { descriptor, bundle: await bundle(descriptor.main, folder, onRead), sources };
}
