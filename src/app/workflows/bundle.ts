import { fileURLToPath } from 'node:url';
import { BUILDER, CacheFolder } from '../../plugins/build/cache.ts';
import { sandboxBundle } from '../../temporal/bundle.ts';

/** The schema model loads these through `require`, when it first needs them. */
const ON_DEMAND = `export const createRequire = () => (name) =>
  name === 're2js' ? require('re2js') : require('ajv-formats/dist/formats.js');`;

/** Riser's own workflows, as each of their workers takes them. With a `cacheDir` it is built once for an install. */
export async function ownBundle(cacheDir?: string): Promise<string> {
  const cache = cacheDir === undefined ? undefined : new CacheFolder<{ builder: string; code: string }>(cacheDir);
  const stored = cache?.read('flows');
  if (stored?.builder === BUILDER) return stored.code;
  const workflows = fileURLToPath(new URL('./all.js', import.meta.url));
  const code = await sandboxBundle({ workflows, passThrough: true, modules: { 'node:module': ON_DEMAND } });
  cache?.write('flows', { builder: BUILDER, code });
  return code;
}
