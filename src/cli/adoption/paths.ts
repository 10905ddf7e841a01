// The ways in which a program names a module's file.
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { MODULE_EXTENSIONS } from '../../plugins/descriptor/adopted.ts';
import { constant, textOf, UNKNOWN, type Value } from './values.ts';

/** What one of Node's functions on paths and URLs gives, in `file` of a program that was started in `root`. */
export function pathFrom(name: string, args: readonly Value[], file: string, root: string): Value {
  const texts = args.flatMap((each) => textOf(each) ?? []);
  if (texts.length < args.length) return UNKNOWN;
  const [text = '', second] = texts;
  const resolved = (): unknown => (/^[./]/.test(text) ? resolve(dirname(file), text) : packageFile(text, file));
  const functions: Record<string, () => unknown> = {
    'require.resolve': resolved,
    'import.meta.resolve': resolved,
    'process.cwd': () => root,
    'path.join': () => join(...texts),
    'path.resolve': () => resolve(root, ...texts),
    'path.dirname': () => dirname(text),
    'path.basename': () => basename(text, second),
    'path.extname': () => extname(text),
    'url.fileURLToPath': () => (text.startsWith('file:///') ? fileURLToPath(text) : text),
    URL: () => URL.parse(text, second)?.href,
    'url.URL': () => URL.parse(text, second)?.href,
  };
  const result = Object.hasOwn(functions, name) ? functions[name]!() : undefined;
  return result === undefined ? UNKNOWN : constant(result, args);
}

/** The source of the module at a path, which may lack its extension or have that of the compiled file. */
export function moduleAt(path: string): string | undefined {
  const stems = [path.replace(/\.[cm]?js$/, ''), join(path, 'index')];
  const files = [...stems.flatMap((stem) => MODULE_EXTENSIONS.map((end) => stem + end)), path];
  return files.find(isFile);
}

function packageFile(specifier: string, importer: string): string | undefined {
  try {
    return createRequire(importer).resolve(specifier);
  } catch {
    return undefined;
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
