import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Refusal } from '../../common/problem.ts';
import type { Variables } from '../config.ts';
import { readDescriptor } from '../descriptor/read-descriptor.ts';
import type { Modules } from '../modules.ts';
import { type AdoptedWorker, type Build, type Descriptor, schemaFilesOf } from '../plugin.ts';
import type { BundleOptions } from './bundle.ts';
import { fingerprintOf } from './cache.ts';

/**
 * Reads a plugin's descriptor and compiles its code. The top of its workflow code is run, in a sandbox, and so
 * is that of code which builds schemas, in a process that has `variables`.
 */
export async function buildPlugin(folder: string, variables: Variables): Promise<Build> {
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
  const modules = await handlersOf(declared, folder, onRead);
  const typed = (await typing) ?? { descriptor: declared, sources: {} };
  let { descriptor, bundle, reads }: Pick<Build, 'descriptor' | 'bundle' | 'reads'> = { ...typed, bundle: modules };
  let laterSources: Build['sources'] = {};
  const hasDefinitions = descriptor.hasDefinitions ?? mentionsDefinitions(modules);
  if (hasDefinitions || schemaFilesOf(descriptor).length > 0) {
    const { withSchemasFromCode } = await import('../libraries/operations.ts');
    const completed = await withSchemasFromCode({ descriptor, bundle }, hasDefinitions, folder, variables);
    ({ descriptor, bundle, reads, sources: laterSources } = completed);
  }
  for (const [file, fingerprint] of [...Object.entries(typed.sources), ...Object.entries(laterSources)]) {
    // A file that was saved between two readings matches no fingerprint.
    sources[file] = (sources[file] ?? fingerprint) === fingerprint ? fingerprint : 'changed';
  }
  const converters = descriptor.temporal && (await convertersOf(descriptor.temporal, folder, onRead));
  const { workflowsFile } = descriptor;
  if (workflowsFile === undefined) return { descriptor, bundle, converters, sources, reads };
  const { buildWorkflowCode } = await import('./workflow-code.ts');
  return {
    descriptor,
    bundle,
    converters,
    workflows: await buildWorkflowCode(workflowsFile, descriptor, folder, onRead),
    sources,
    reads,
  };
}

async function handlersOf(descriptor: Descriptor, folder: string, onRead: (file: string) => void): Promise<Modules> {
  const { main, uses, temporal } = descriptor;
  // A built-in gateway is compiled already, and is imported from where it is installed.
  const own = uses === undefined ? main : undefined;
  const schemaFiles = schemaFilesOf(descriptor).filter((file) => !/\.d\.[cm]?ts$/.test(file));
  if (own === undefined && schemaFiles.length === 0) return { main, files: {} };
  const options = temporal && adoptedOptions(temporal);
  const also = { ...options?.also, ...Object.fromEntries(schemaFiles.map((file) => [file, file])) };
  const modules = await (await import('./bundle.ts')).bundle(own, folder, onRead, { ...options, also });
  return uses === undefined ? modules : { ...modules, main };
}

/** Activities that are defined with it are found by an import, which other plugins are spared. */
export function mentionsDefinitions({ files }: Modules): boolean {
  const texts = Object.values(files).map(({ esm, commonJs }) => (esm ?? commonJs)?.code ?? '');
  return texts.some((code) => code.includes('defineActivity') && code.includes('riser-host/plugin'));
}

async function convertersOf(
  adopted: AdoptedWorker,
  folder: string,
  onRead: (file: string) => void,
): Promise<Modules | undefined> {
  const { file } = adopted.payloadCodec ?? adopted.payloadConverter ?? {};
  if (file === undefined) return undefined;
  return (await import('./bundle.ts')).bundle(file, folder, onRead, adoptedOptions({ ...adopted, isWorker: false }));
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
