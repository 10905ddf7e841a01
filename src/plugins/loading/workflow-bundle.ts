import { createRequire, isBuiltin } from 'node:module';
import type { Plugin } from 'esbuild';
import type { Bundle } from '../plugin.ts';
import { SUPPLIED_MODULES } from '../workflow/supplied-modules.ts';
import { compile } from './bundle.ts';
import { CHECK, withTimeChecks } from './time-checks.ts';

/** Temporal's sandbox has stand-ins for these three of Node's modules. */
const STAND_INS = /^(?:node:)?(assert|url|util)$/;
const OUTSIDE_ONLY =
  /^(?:@temporalio\/(?:activity|client|worker|testing|core-bridge|envconfig)(?:\/|$)|riser-host(?:\/client|\/testing)?$)/;
const LENT = /^(?:riser-host\/plugin$|@temporalio\/(?:workflow|common)\/)/;

const require = createRequire(import.meta.url);

/** Compiles workflow code, with all the packages that it imports, into an expression of the type `PluginCode`. */
export async function workflowBundle(file: string, folder: string, onRead: (file: string) => void): Promise<Bundle> {
  const { code, sourceMap } = await compile(folder, onRead, {
    entryPoints: [file],
    format: 'cjs',
    platform: 'browser',
    // A package's browser build may stub out the very modules that have to be refused.
    mainFields: ['module', 'main'],
    define: { global: 'globalThis' },
    banner: { js: `(function (module, require, console, ${CHECK}) { "use strict";` },
    footer: { js: '})' },
    plugins: [deterministicImports(onRead)],
  });
  return { code: withTimeChecks(code), sourceMap };
}

function deterministicImports(onRead: (file: string) => void): Plugin {
  return {
    name: 'deterministic-imports',
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path }) => {
        if (SUPPLIED_MODULES.some((name) => name === path)) return { path, external: true };
        if (LENT.test(path)) return { path: require.resolve(path) };
        const [, standIn] = STAND_INS.exec(path) ?? [];
        if (standIn) return { path: require.resolve(`@temporalio/worker/lib/workflow/module-overrides/${standIn}`) };
        if (!isBuiltin(path) && !OUTSIDE_ONLY.test(path)) return undefined;
        const text = `Workflow code imports "${path}", which is not deterministic`;
        const detail = 'Move what uses it into an activity. To use only types from a file, write "import type".';
        return { errors: [{ text, detail }] };
      });
      bundler.onLoad({ filter: /./, namespace: 'file' }, ({ path }) => {
        onRead(path);
        return undefined;
      });
    },
  };
}
