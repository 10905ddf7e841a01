// The payloads of workflows and hooks are decoded in helper threads. The main thread must stay free, and a plugin's
// threads may all be taken by handlers that wait for the very workflow or hook in question.
import { isFailure, type Outcome } from '../common/failure.ts';
import { HelperDeadline, helperFor, poolForBytes } from '../common/helper-threads.ts';
import type { Registry } from '../host/registry.ts';
import type { Activity } from '../plugins/plugin.ts';
import type * as Thread from '../plugins/threads/inside/codec.ts';
import { type Contract, type Role, roleOf } from '../schema/contract.ts';

const inThread = helperFor<typeof Thread>(new URL('../plugins/threads/inside/codec.js', import.meta.url));

/** `decode`, and then the refinements of a library's schema. A payload that the plugin wrote meets them first. */
export async function decodeAndRefine(
  registry: Registry,
  { name, contract, schemaExports }: Activity,
  part: Role,
  payload: Uint8Array,
  writer?: Thread.Writer,
): Promise<Outcome> {
  const plugin = schemaExports?.[part] && (registry.workflows.get(name) ?? registry.hooks.get(name))?.plugin;
  if (!plugin) return decode(contract, part, payload, writer);
  const steps = [
    (bytes: Uint8Array) => decode(contract, part, bytes, writer),
    (bytes: Uint8Array) => plugin.refine(name, part, bytes),
  ] as const;
  const [first, second] = roleOf(contract, part) === 'input' ? steps : [steps[1], steps[0]];
  const passed = await first(payload);
  return isFailure(passed) ? passed : second(passed);
}

/** Drops a payload's unknown fields, validates it and fills in defaults. Under a `raw` contract, integers may have any size. */
export async function decode(
  contract: Contract,
  part: Role,
  payload: Uint8Array,
  writer: Thread.Writer = {},
): Promise<Outcome> {
  const { relay, raw } = contract;
  const spec: Thread.DecoderSpec = { schema: contract[part], role: roleOf(contract, part), relay, widensIntegers: raw };
  // A copy, since a view would take the whole of its buffer along.
  const copy = new Uint8Array(payload);
  try {
    return await inThread(poolForBytes(payload.length), 'decodePayload', JSON.stringify(spec), part, copy, writer);
  } catch (error) {
    if (!(error instanceof HelperDeadline)) throw error;
    return { code: 'deadline', message: `the ${part} took too long to check against its schema` };
  }
}
