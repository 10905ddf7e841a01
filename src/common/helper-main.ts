// The program of a helper thread.
import { collectIfGrown } from './garbage.ts';

export interface HelperTask {
  /** The URL of a module. */
  readonly module: string;
  /** Without one, the module is only loaded. */
  readonly name?: string;
  readonly args: readonly unknown[];
}

export type HelperAnswer = { readonly result: unknown } | { readonly thrown: Error };

export default async function help({ module, name, args }: HelperTask): Promise<HelperAnswer> {
  const exports = (await import(module)) as Record<string, (...args: readonly unknown[]) => unknown>;
  try {
    return { result: name && (await exports[name]!(...args)) };
  } catch (error) {
    // The copy of an error would lose its own fields.
    const { name: kind, message, stack, ...fields } = error as Error;
    return { thrown: { ...fields, name: kind, message, stack } };
  } finally {
    collectIfGrown();
  }
}
