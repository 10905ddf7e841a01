import { fileURLToPath } from 'node:url';
import { sandboxBundle } from '../../host/temporal/sandbox-bundle.ts';
import { BUILDER } from '../../plugins/loading/build-cache.ts';
import { CacheFolder } from '../../plugins/loading/cache-folder.ts';

/** The schema model loads these through `require`, when it first needs them. */
const ON_DEMAND = `export const createRequire = () => (name) =>
  name === 're2js' ? require('re2js') : require('ajv-formats/dist/formats.js');`;

/** The bundle is built once for an install of Riser. */
export async function cachedFlowBundle(cacheDir: string): Promise<string> {
  const cache = new CacheFolder<{ builder: string; code: string }>(cacheDir);
  const stored = cache.read('flows');
  if (stored?.builder === BUILDER) return stored.code;
  const code = await flowBundle();
  cache.write('flows', { builder: BUILDER, code });
  return code;
}

/** The interpreter as Temporal's worker takes it. */
export function flowBundle(): Promise<string> {
  return sandboxBundle({
    workflows: fileURLToPath(new URL('./workflows.js', import.meta.url)),
    passThrough: true,
    modules: { 'node:module': ON_DEMAND },
  });
}
