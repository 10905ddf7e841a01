import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Refusal } from '../../common/problem.ts';
import { readDescriptor } from '../descriptor/read-descriptor.ts';
import type { Modules } from '../modules.ts';
import type { AdoptedWorker, Build, Descriptor } from '../plugin.ts';
import type { BundleOptions } from './bundle.ts';
import { fingerprintOf } from './cache.ts';

/** Reads a plugin's descriptor and compiles its code. Only the top of its workflow code is run, in a sandbox. */
export async function buildPlugin(folder: string): Promise<Build> {
  if (!existsSync(folder)) {
    throw new Refusal([{ file: folder, message: 'The link leads nowhere', remedy: "Point it at a plugin's folder." }]);
  }
  // Each file is fingerprinted before it is read, so that a save in between leaves the build stale, never wrong.
  const sources: Record<string, string> = {};
  const onRead = (file: string): void => {
    sources[file] ??= fingerprintOf(file);
  };
  const declared = readDescriptor(folder, onRead);
  if (declared.contracts && declared.main) onRead(declared.main);
  const typing = declared.contracts && import('./typed.ts').then((typed) => typed.withContractsFromTypes(declared));
  // Both run at once, and the bundler's problems come first: it has the better words for a syntax error or a missing file.
  typing?.catch(() => {});
  const bundle = await handlersOf(declared, folder, onRead);
  const { descriptor, sources: typeSources } = (await typing) ?? { descriptor: declared, sources: {} };
  for (const [file, fingerprint] of Object.entries(typeSources)) {
    // A file that was saved between the two readings matches no fingerprint.
    sources[file] = (sources[file] ?? fingerprint) === fingerprint ? fingerprint : 'changed';
  }
  const { workflowsFile } = descriptor;
  if (workflowsFile === undefined) return { descriptor, bundle, sources };
  const { buildWorkflowCode } = await import('./workflow-code.ts');
  return { descriptor, bundle, workflows: await buildWorkflowCode(workflowsFile, descriptor, folder, onRead), sources };
}

async function handlersOf(
  { main, uses, temporal }: Descriptor,
  folder: string,
  onRead: (file: string) => void,
): Promise<Modules> {
  if (main === undefined) return { files: {} };
  if (uses === undefined)
    return (await import('./bundle.ts')).bundle(main, folder, onRead, temporal && adoptedOptions(temporal));
  // A built-in gateway is compiled already, and is imported from where it is installed.
  return { main, files: {} };
}

function adoptedOptions({ isWorker, payloadConverter, failureConverter, payloadCodec }: AdoptedWorker): BundleOptions {
  const named = Object.entries({ payloadConverter, failureConverter, payloadCodec });
  const also = Object.fromEntries(named.flatMap(([key, each]) => (each ? [[key, each.file]] : [])));
  if (!isWorker) return { also };
  const standIn = (name: string): string =>
    fileURLToPath(new URL(`../threads/inside/stand-ins/${name}.js`, import.meta.url));
  return {
    also,
    isProgram: true,
    standIns: { '@temporalio/worker': standIn('worker'), '@temporalio/client': standIn('client') },
  };
}
