// Bundles the `riser` command and the host's process from dist/ into dist/bundled/. Node takes most of a millisecond to
// load a module, however small, and a host's start needs well over a hundred of Riser's.
//
// Packages stay outside, names are kept for stack traces, and what the source imports lazily stays lazy. Threads, other
// processes and the package's exports use the modules in dist/ as they are.
import { rmSync } from 'node:fs';
import { isAbsolute, join, relative, sep } from 'node:path';
import { transform } from 'esbuild';
import { build } from 'rolldown';
import { checkout } from './setup/run.js';

const dist = join(checkout, 'dist');
const target = join(dist, 'bundled');

/** Each program's entry, then the steps of its start. A step's modules and all that they import become one file. */
const PROGRAMS = {
  cli: { entry: 'cli/program.js', steps: { commands: ['cli/catalogue.js'], load: ['app/check.js'] } },
  host: {
    entry: 'app/supervision/host-process.js',
    // What needs Temporal's SDK is no step: whatever shared a module with it would then load the SDK too.
    steps: { host: ['app/host.js', 'api/http/server.js'] },
  },
};

/**
 * To import a CommonJS package, Node first scans its files for names, and to import one of its own modules it loads every
 * lazy part of that. To require them does neither. `require` itself comes from `node:module`.
 */
const REQUIRED = /^(?:node:(?!module$).*|@temporalio\/.*|@bufbuild\/protobuf\/wire|commander|pino|piscina)$/;

const META = 'riser:meta';
const META_CODE = `
  import { dirname } from 'node:path';
  import { fileURLToPath } from 'node:url';
  export function metaOf(path) {
    const url = new URL('../../' + path, import.meta.url).href;
    const filename = fileURLToPath(url);
    return { url, filename, dirname: dirname(filename) };
  }`;

/** A module finds its threads' programs and other files from its own place, so it keeps the `import.meta` of that. */
const originalPlaces = {
  name: 'original-places',
  resolveId: (id) => (id === META ? id : undefined),
  load: (id) => (id === META ? META_CODE : undefined),
  async transform(source, id) {
    if (!id.startsWith(dist) || !source.includes('import.meta')) return undefined;
    const { code } = await transform(source, { define: { 'import.meta': 'originalMeta' } });
    const path = JSON.stringify(relative(dist, id).replaceAll(sep, '/'));
    return `import { metaOf } from '${META}';\nconst originalMeta = metaOf(${path});\n${code}`;
  },
};

const packages = {
  name: 'packages',
  resolveId(id, _importer, { kind }) {
    if (id.startsWith('.') || isAbsolute(id)) return undefined;
    return kind === 'import-statement' && REQUIRED.test(id) ? `required:${id}.cjs` : { id, external: true };
  },
  load(id) {
    const [, name] = /^required:(.*)\.cjs$/.exec(id) ?? [];
    return name && `module.exports = require('${name}');`;
  },
};

rmSync(target, { recursive: true, force: true });
for (const [name, { entry, steps }] of Object.entries(PROGRAMS)) {
  const input = join(dist, entry);
  const groups = [
    // The entry stays by itself: it may await a step that imports from this file.
    { name: 'start', tags: ['$initial'], test: (id) => id !== input },
    ...Object.entries(steps).map(([step, modules]) => ({
      name: step,
      test: (id) => modules.some((module) => id === join(dist, module)),
    })),
  ];
  await build({
    cwd: checkout,
    input,
    platform: 'node',
    plugins: [originalPlaces, packages],
    preserveEntrySignatures: 'allow-extension',
    checks: { ineffectiveDynamicImport: false, pluginTimings: false },
    output: {
      dir: join(target, name),
      codeSplitting: { groups },
      keepNames: true,
      minifyInternalExports: false,
      comments: false,
    },
  });
}
