import { fileURLToPath } from 'node:url';

/** What `uses` can name, each with the keys that its own descriptor would have. */
const BUILT_INS = {
  openapi: { startTimeout: '30s' },
  // One thread means one session, which stays so that the server keeps its state and can announce changes.
  mcp: { startTimeout: '30s', threads: 1, resident: true, relearn: '5m' },
  grpc: { startTimeout: '30s' },
};

export type BuiltIn = keyof typeof BUILT_INS;

export const BUILT_IN_NAMES = Object.keys(BUILT_INS) as BuiltIn[];

/** The defaults that a value of `uses` brings to a descriptor. */
export function builtInKeys(uses: unknown): object {
  const name = BUILT_IN_NAMES.find((each) => each === uses);
  if (name === undefined) return {};
  const installed = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
  return {
    ...BUILT_INS[name],
    main: installed(`../../gateways/${name}/index.js`),
    configSchema: installed(`../../../schemas/gateways/${name}.schema.json`),
  };
}
