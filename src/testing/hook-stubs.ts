import { readJson, writeJson } from '../envelope/exact-json.ts';
import type { HookBinder } from '../host/hooks.ts';
import { messageOf } from '../plugins/runtime/thrown.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- a stub names the type of its own input
export type HookStubs = Record<string, ((input: any) => unknown) | undefined>;

/** Binds each hook to the function that the object holds for it at the time of the call. */
export function stubBinder(stubs: HookStubs): HookBinder {
  return {
    async route({ hook, input }) {
      const stub = stubs[hook];
      if (!stub) return undefined;
      try {
        const output = await stub(readJson(new TextDecoder().decode(input)));
        return { outcome: Buffer.from(writeJson(output ?? {})) };
      } catch (error) {
        return { outcome: { code: 'hook-failed', message: messageOf(error) } };
      }
    },
  };
}
