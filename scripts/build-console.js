// Bundles src/console into dist/console: a page, files named by their content, and the licences of what they include.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { checkout } from './setup/run.js';

const source = join(checkout, 'src/console');
const target = join(checkout, 'dist/console');

/** The page names each file that it needs as `{{path}}`. */
const PLACEHOLDER = /\{\{(.+?)\}\}/g;
const page = readFileSync(join(source, 'index.html'), 'utf8');

rmSync(target, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: source,
  entryPoints: [...page.matchAll(PLACEHOLDER)].map(([, path]) => path),
  outdir: join(target, 'assets'),
  entryNames: '[name]-[hash]',
  assetNames: '[name]-[hash]',
  loader: { '.svg': 'copy', '.woff2': 'file' },
  alias: { 'node:module': './no-modules.ts' },
  bundle: true,
  format: 'esm',
  minify: true,
  legalComments: 'none',
  metafile: true,
  logLevel: 'warning',
});

writeFileSync(
  join(target, 'index.html'),
  page.replace(PLACEHOLDER, (_, path) => `/assets/${builtFrom(path)}`),
);
writeFileSync(join(target, 'LICENSES.txt'), bundledPackages().map(licenceOf).join('\n\n'));

function builtFrom(path) {
  const isBuiltFrom = ({ entryPoint, inputs }) => (entryPoint ?? Object.keys(inputs)[0]) === path;
  return basename(Object.keys(metafile.outputs).find((output) => isBuiltFrom(metafile.outputs[output])));
}

function bundledPackages() {
  const folders = Object.keys(metafile.inputs).map((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input)?.[0]);
  return [...new Set(folders.filter(Boolean))].sort((a, b) => a.localeCompare(b));
}

function licenceOf(path) {
  const folder = join(source, path);
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `# ${path.split('node_modules/').at(-1)}\n\n${readFileSync(join(folder, file), 'utf8')}`;
}
