import type { Bundle } from '../../plugin.ts';
import { BUNDLE_NAME, mapStackTraces } from './thrown.ts';

export type Namespace = Readonly<Record<string, unknown>>;

export interface ImportedPlugin {
  /** What `main` exports. */
  readonly namespace: Namespace;
  /** Its functions, with those of its default export. */
  readonly functions: ReadonlyMap<string, (...args: unknown[]) => unknown>;
  /** The modules that were bundled beside it, by their keys in `BundleOptions.also`. */
  readonly also: Readonly<Record<string, Namespace>>;
}

export async function importPlugin(bundle: Bundle): Promise<ImportedPlugin> {
  mapStackTraces(bundle.sourceMap);
  const code = `${bundle.code}\n//# sourceURL=${BUNDLE_NAME}`;
  const url = `data:text/javascript;base64,${Buffer.from(code).toString('base64')}`;
  const whole = (await import(url)) as { __riser_main?: Namespace; __riser_also?: ImportedPlugin['also'] };
  const { __riser_main: namespace = whole, __riser_also: also = {} } = whole;
  return { namespace, functions: functionsOf(namespace), also };
}

function functionsOf(namespace: Namespace): ImportedPlugin['functions'] {
  // A CommonJS module's exports arrive as the default export, and so does `export default { ... }`.
  const owners = [Object(namespace.default) as object, namespace];
  const functions = owners.flatMap((owner) =>
    Object.entries(owner)
      .filter((entry): entry is [string, () => unknown] => typeof entry[1] === 'function')
      .map(([name, member]) => [name, owner === namespace ? member : member.bind(owner)] as const),
  );
  return new Map(functions);
}
