// In a bundle, `import.meta`, `__dirname`, `require.resolve` and a computed `import()` would all speak of the bundle.
// Here they are made to speak of the file that they were written in, so that it finds its neighbours: the bundler turns
// each into a use of `__riser_here`, and every file that needs one declares its own.
import { extname } from 'node:path';
import { init, parse } from 'es-module-lexer';
import type { Loader, OnLoadResult } from 'esbuild';

const KNOWS_ITS_PLACE = /import\s*\.\s*meta|__dirname|__filename|require\s*\.\s*resolve|\bimport\s*\(/;
const ANCHOR = /^var __riser_here = __riser_place\("(?:[^"\\]|\\.)*"\);/;

export const ANCHOR_DEFINES = {
  'import.meta': '__riser_here',
  __dirname: '__riser_here.dirname',
  __filename: '__riser_here.filename',
  'require.resolve': '__riser_here.require.resolve',
};

/** The top of the bundle whose entry is `main`. */
export function preludeFor(main: string): string {
  return `
const __riser_place = (filename) => {
  const { createRequire, isBuiltin } = process.getBuiltinModule('node:module');
  const { pathToFileURL } = process.getBuiltinModule('node:url');
  const url = pathToFileURL(filename).href;
  const require = createRequire(filename);
  const resolve = (name) => {
    const specifier = String(name);
    if (/^[./]/.test(specifier)) return new URL(specifier, url).href;
    return isBuiltin(specifier) || URL.canParse(specifier) ? specifier : pathToFileURL(require.resolve(specifier)).href;
  };
  return { url, filename, dirname: process.getBuiltinModule('node:path').dirname(filename), resolve, require };
};
const require = __riser_place(${JSON.stringify(main)}).require;`;
}

/** The file's text with its anchor, on the first line so that line numbers hold; nothing if it needs none. */
export async function anchor(source: string, file: string): Promise<OnLoadResult | undefined> {
  if (!KNOWS_ITS_PLACE.test(source)) return undefined;
  const code = await anchorImports(source.replace(/^#!/, '//'));
  return {
    contents: `var __riser_here = __riser_place(${JSON.stringify(file)});${code}`,
    loader: extname(file).replace(/^\.[cm]?/, '') as Loader,
  };
}

/** How many characters at the start of a line are not the author's. */
export function anchorLength(line: string): number {
  return ANCHOR.exec(line)?.[0].length ?? 0;
}

/** The bundler follows an `import()` of a literal or of a relative template. Any other is resolved as it runs. */
async function anchorImports(source: string): Promise<string> {
  let code = source;
  for (const entry of (await importsOf(source)).toReversed()) {
    if (entry.type !== 'dynamic') continue;
    if (entry.specifier !== undefined && (!entry.glob || entry.specifier.startsWith('.'))) continue;
    const { start, end } = entry;
    code = `${code.slice(0, start)}__riser_here.resolve(${code.slice(start, end)})${code.slice(end)}`;
  }
  return code;
}

async function importsOf(source: string): Promise<ReturnType<typeof parse>[0]> {
  await init();
  try {
    return parse(source)[0];
  } catch {
    // A syntax error is the bundler's to report.
    return [];
  }
}
