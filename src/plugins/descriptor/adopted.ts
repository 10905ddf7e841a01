// The keys of a descriptor that name the code of an existing Temporal worker.
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type * as z from 'zod';
import { Refusal, shortPath } from '../../common/problem.ts';
import type { AdoptedWorker, ExportRef } from '../plugin.ts';
import type { Document, Path } from './document.ts';
import type { descriptorFormat } from './format.ts';

type Declared = z.output<typeof descriptorFormat>;

/** Gives the file of the module that a descriptor names at `path`. */
type ModuleFinder = (written: string, path: Path) => string;

/** A plain worker has one copy of its modules' state for as long as it runs, all of Node's heap, and no hurry to start. */
export const ADOPTED_KEYS = { threads: 1, resident: true, memory: '2GB', startTimeout: '1m' };

export const MODULE_EXTENSIONS = ['.ts', '.mts', '.cts', '.tsx', '.js', '.mjs', '.cjs'];
const ONLY_ADOPTED = [
  'worker',
  'workflowInterceptors',
  'ignoreModules',
  'payloadConverter',
  'failureConverter',
  'payloadCodec',
  'enforce',
] as const;
const NOT_ADOPTED = ['uses', 'relearn', 'prefix', 'hooks', 'triggers'] as const;

/** As for `require.resolve`, the extension may be left out, and a folder stands for its index. */
export function moduleFinder(folder: string, document: Document, onRead: (file: string) => void): ModuleFinder {
  return (written, path) => {
    const stem = resolve(folder, written);
    const files = [
      stem,
      ...[stem, resolve(stem, 'index')].flatMap((each) => MODULE_EXTENSIONS.map((end) => each + end)),
    ];
    const found = files.find((file) => (onRead(file), statSync(file, { throwIfNoEntry: false })?.isFile()));
    if (found !== undefined) return found;
    const message = `${path.join('.')} names ${shortPath(stem)}, which does not exist`;
    throw new Refusal([
      { ...document.locate(path), message, remedy: "Correct the path. It starts from the plugin's folder." },
    ]);
  };
}

/** Undefined without `calling: temporal`. */
export function readAdopted(declared: Declared, document: Document, find: ModuleFinder): AdoptedWorker | undefined {
  const refuse = (key: string | undefined, fault: string, remedy: string): void => {
    if (key !== undefined) throw new Refusal([{ ...document.locate([key]), message: `"${key}" ${fault}`, remedy }]);
  };
  const isGiven = (key: keyof Declared): boolean => (Reflect.get(Object(document.value), key) ?? null) !== null;
  if (declared.calling === undefined) {
    refuse(
      ONLY_ADOPTED.find((key) => isGiven(key) && (key !== 'enforce' || declared.uses === undefined)),
      'is for the code of an existing worker',
      'Add "calling: temporal", or remove it.',
    );
    return undefined;
  }
  refuse(NOT_ADOPTED.find(isGiven), 'cannot stand beside "calling"', 'Remove it: a plain worker has no such thing.');
  if (isGiven('main'))
    refuse(isGiven('worker') ? 'worker' : undefined, 'cannot stand beside "main"', 'Remove one of the two.');

  const exportAt = (key: 'payloadConverter' | 'failureConverter' | 'payloadCodec'): ExportRef | undefined => {
    const [module, name] = declared[key]?.split(/#(?=[^#/]*$)/) ?? [];
    return module === undefined ? undefined : { file: find(module, [key]), name };
  };
  return {
    isWorker: declared.worker !== undefined,
    enforce: declared.enforce ?? false,
    payloadConverter: exportAt('payloadConverter'),
    failureConverter: exportAt('failureConverter'),
    payloadCodec: exportAt('payloadCodec'),
    ignoreModules: declared.ignoreModules ?? [],
    workflowInterceptors: (declared.workflowInterceptors ?? []).map((each, index) =>
      find(each, ['workflowInterceptors', index]),
    ),
  };
}
