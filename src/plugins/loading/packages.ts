import { isBuiltin } from 'node:module';
import { sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { OnResolveArgs, Plugin, PluginBuild, ResolveResult } from 'esbuild';

/** Always the host's own copy, so that a plugin anywhere on disk needs no install. */
const HOST_MODULES = /^riser-host\/(?:plugin|workflow)$/;

/** The host's copy serves a plugin that has none. */
const LENT_PACKAGES = /^(?:@temporalio\/(?:workflow|common|activity)|@opentelemetry\/api)(?:\/|$)/;

/** Node can run these as they are. Anything else in a package, such as TypeScript, is compiled with the plugin. */
const RUNNABLE = /\.(?:[cm]?js|node)$/;

const RESOLVING = Symbol('resolving');

/** Leaves installed packages and native addons out of a bundle, and imports each by its full path. */
export function packagesStayPut(onRead: (file: string) => void): Plugin {
  return {
    name: 'packages-stay-put',
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, async (request) => {
        if (request.pluginData === RESOLVING || request.kind === 'entry-point' || isBuiltin(request.path)) return;
        const { path, errors } = await locate(request, bundler);
        // The bundler reports the failure itself, unless the import stands in a `try`.
        if (errors.length > 0) return;

        const isSupplied = HOST_MODULES.test(request.path) || LENT_PACKAGES.test(request.path);
        const isInstalled = /^[^./]/.test(request.path) && path.includes(`${sep}node_modules${sep}`);
        const isAddon = path.endsWith('.node');
        if (!RUNNABLE.test(path) || !(isSupplied || isInstalled || isAddon)) return;

        if (!isSupplied) onRead(path);
        if (request.kind.startsWith('require')) return { path, external: true };
        return isAddon ? { path, namespace: 'addon' } : { path: pathToFileURL(path).href, external: true };
      });
      // Node loads an addon only through `require`.
      bundler.onLoad({ filter: /./, namespace: 'addon' }, ({ path }) => ({
        contents: `module.exports = require(${JSON.stringify(path)});`,
        resolveDir: sep,
      }));
    },
  };
}

async function locate(
  { path, kind, importer, resolveDir }: OnResolveArgs,
  bundler: PluginBuild,
): Promise<ResolveResult> {
  const fromHost = (): Promise<ResolveResult> =>
    bundler.resolve(path, { kind, resolveDir: import.meta.dirname, pluginData: RESOLVING });
  if (HOST_MODULES.test(path)) return fromHost();
  const own = await bundler.resolve(path, { kind, importer, resolveDir, pluginData: RESOLVING });
  return own.errors.length > 0 && LENT_PACKAGES.test(path) ? fromHost() : own;
}
