// Puts the workflow code of all of a host's plugins into one bundle, with the `Catalog` that the code reads.
import { fileURLToPath } from 'node:url';
import type { Registry } from '../host/registry.ts';
import type { RunningPlugin } from '../host/running-plugin.ts';
import { BUILDER, cachedCode, fingerprintOfBytes } from '../plugins/build/cache.ts';
import type { Modules } from '../plugins/modules.ts';
import {
  type Activity,
  type Bundle,
  converterNamesOf,
  type Descriptor,
  hookInputsOf,
  type WorkflowCode,
} from '../plugins/plugin.ts';
import type { Callee, Catalog, WorkflowType } from '../plugins/workflow/catalog.ts';
import { needsWriter } from '../schema/writer.ts';

/** One version of a plugin that has workflow code. */
export interface WorkflowPlugin {
  readonly descriptor: Descriptor;
  readonly code: WorkflowCode;
  readonly activities: readonly Activity[];
  readonly converters?: Modules;
}

/** What a bundle is made of, and a key that changes whenever any of it does. */
interface BundlePlan {
  readonly key: string;
  readonly plugins: readonly WorkflowPlugin[];
  readonly catalog: Catalog;
}

const SANDBOX = fileURLToPath(new URL('../plugins/workflow/sandbox.js', import.meta.url));

/** The schema model loads its validators on demand. Workflow code only looks fields up, and never validates. */
const NO_REQUIRE = 'export const createRequire = () => () => ({});';

export function workflowPluginOf({ build, activities }: RunningPlugin): WorkflowPlugin | undefined {
  return (
    build.workflows && { descriptor: build.descriptor, code: build.workflows, activities, converters: build.converters }
  );
}

/** The workflow types that a plugin registers, whether or not it declares them. */
export function typesOf({ descriptor, code }: WorkflowPlugin): string[] {
  return code.exports.map((name) => descriptor.prefix + name);
}

export function servedTypes({ entries }: Pick<Registry, 'entries'>): string[] {
  return entries.flatMap(({ running }) => (running && workflowPluginOf(running)) ?? []).flatMap(typesOf);
}

export function planBundle(
  service: string,
  plugins: readonly WorkflowPlugin[],
  registry: Pick<Registry, 'entries' | 'history'>,
): BundlePlan {
  const types = plugins.flatMap(({ descriptor, code }, plugin) =>
    code.exports.map((exportName): [string, WorkflowType] => {
      const declared = descriptor.workflows.find(({ handler }) => handler === exportName);
      const type = { plugin, exportName, isDeclared: declared !== undefined, output: declared?.contract.output };
      return [descriptor.prefix + exportName, type];
    }),
  );
  const catalog: Catalog = {
    service,
    plugins: plugins.map(({ descriptor, code, activities }) => ({
      prefix: descriptor.prefix,
      ownNames: descriptor.prefix === '' ? [] : [...activities.map(({ handler }) => handler), ...code.exports],
      hookInputs: hookInputsOf(descriptor),
      adopted: descriptor.temporal && converterNamesOf(descriptor.temporal),
    })),
    types: Object.fromEntries(types),
    activities: calleesOf(plugins, registry),
  };
  return { key: fingerprintOfBytes(JSON.stringify([BUILDER, catalog, plugins])), plugins, catalog };
}

/**
 * Whether a callee is a workflow decides which command a run sends, and a replay must send the same one. So that is taken
 * from `history` for a plugin that is not loaded.
 */
function calleesOf(
  plugins: readonly WorkflowPlugin[],
  { entries, history }: Pick<Registry, 'entries' | 'history'>,
): Record<string, Callee> {
  const callees = Object.create(null) as Record<string, Callee>;
  for (const name of history?.activities() ?? []) {
    if (history?.revisionsOf(name).at(-1)?.contract.kind !== 'workflow-activity') continue;
    callees[name] = { isWorkflow: true, startToCloseMs: 30_000, attempts: 3 };
  }
  for (const { activities, descriptor } of [...entries.flatMap(({ running }) => running ?? []), ...plugins]) {
    for (const { name, contract, startToCloseMs, heartbeatMs, attempts } of [...activities, ...descriptor.workflows]) {
      if (contract.kind === 'workflow') continue;
      const isWorkflow = contract.kind === 'workflow-activity';
      const isGuarded = needsWriter(contract.input);
      // The schemas of a gateway, whose activities are raw, may come to many megabytes.
      const input = isGuarded || !contract.raw ? contract.input : undefined;
      callees[name] = {
        isWorkflow,
        startToCloseMs,
        heartbeatMs,
        attempts,
        input,
        isGuarded,
        isPositional: contract.calling && true,
      };
    }
  }
  return callees;
}

/** The bundle of a plan. The last one that served is kept, so that a host whose plugins are unchanged compiles nothing. */
export function cachedBundle(plan: BundlePlan, cacheDir: string): Promise<string> {
  return cachedCode(cacheDir, `workflows of ${plan.catalog.service}`, plan.key, () => buildBundle(plan));
}

export async function buildBundle({ plugins, catalog }: BundlePlan): Promise<string> {
  const { sandboxBundle } = await import('../temporal/bundle.ts');
  const names = plugins.map((_, position) => `plugin${position}`);
  const sdkModules = [...new Set(plugins.flatMap(({ code }) => code.sdkModules ?? []))].map((name) =>
    JSON.stringify(name),
  );
  const entry = `
    import { sandboxOf } from ${JSON.stringify(SANDBOX)};
    ${names.map((name) => `import ${name} from 'riser:${name}';`).join('\n')}
    const catalog = JSON.parse(${JSON.stringify(JSON.stringify(catalog))});
    const sdk = { ${sdkModules.map((name) => `${name}: () => require(${name})`).join(', ')} };
    export const modulesOfRun = sandboxOf(catalog, [${names.join(', ')}], sdk);`;
  const modules = plugins.map(({ code }, position) => [`riser:${names[position]}`, moduleOf(code.bundle)] as const);
  return sandboxBundle({
    workflows: 'riser:host',
    modules: { 'riser:host': entry, 'node:module': NO_REQUIRE, ...Object.fromEntries(modules) },
  });
}

/** The first line of the code is Riser's own, so what is put before it moves nothing that the source map covers. */
function moduleOf({ code, sourceMap }: Bundle): string {
  return `export default ${code}\n//# sourceMappingURL=data:application/json;base64,${Buffer.from(sourceMap).toString('base64')}`;
}
