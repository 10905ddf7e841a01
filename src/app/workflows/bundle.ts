import { fileURLToPath } from 'node:url';
import { BUILDER, cachedCode } from '../../plugins/build/cache.ts';
import { sandboxBundle } from '../../temporal/bundle.ts';

/** The schema model loads these through `require`, when it first needs them. It can do without the others. */
const ON_DEMAND = `export const createRequire = () => (name) =>
  name === 're2js' ? require('re2js') : name.startsWith('ajv-formats') ? require('ajv-formats/dist/formats.js') : undefined;`;

/** Riser's own workflows, as each of their workers takes them. With a `cacheDir` it is built once for an install. */
export function ownBundle(cacheDir?: string): Promise<string> {
  const workflows = fileURLToPath(new URL('./all.js', import.meta.url));
  const build = (): Promise<string> =>
    sandboxBundle({ workflows, passThrough: true, modules: { 'node:module': ON_DEMAND } });
  return cacheDir === undefined ? build() : cachedCode(cacheDir, 'flows', BUILDER, build);
}
