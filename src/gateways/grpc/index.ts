// The plugin behind `uses: grpc`.
import { type DescMethod, type FileRegistry, fromJson, type JsonValue, toBinary } from '@bufbuild/protobuf';
import { quoteLongNumbers } from '../../common/exact-json.ts';
import { DecodeError } from '../../common/json.ts';
import { remember } from '../../common/memo.ts';
import type { Context, DescribeContext, Description, PluginContext } from '../../plugins/author/index.ts';
import { finalError, textOf, withHeartbeats } from '../relay/calls.ts';
import { catalogue, type RelayMemo } from '../relay/catalogue.ts';
import { untilAccepted } from '../relay/refusals.ts';
import { readMessage } from './answer.ts';
import { Connection, type GrpcConfig } from './client.ts';
import { readDescriptorFiles, reflect } from './descriptors.ts';
import { type MethodMapping, methodsOf, unpackTypes } from './methods.ts';

interface Memo extends RelayMemo<MethodMapping> {
  readonly types: string;
}

const registries = new WeakMap<Memo, FileRegistry>();
let connection: Connection;

export function setup({ config }: PluginContext<GrpcConfig>): void {
  connection = new Connection(config);
}

export async function describe(ctx: DescribeContext<GrpcConfig, Memo>): Promise<Description<Memo>> {
  const { descriptors } = ctx.config;
  const source = await (descriptors.length > 0
    ? readDescriptorFiles(descriptors, ctx.plugin.folder)
    : reflect(connection.client, ctx));
  const { candidates, types } = methodsOf(source);
  const { activities, skipped, plans } = catalogue(candidates, ctx);
  return { activities, skipped, memo: { plans, types } };
}

export async function handle(name: string, input: Uint8Array, ctx: Context<GrpcConfig, Memo>): Promise<string> {
  const { memo } = ctx;
  const registry = remember(registries, memo, () => unpackTypes(memo.types));
  const plan = memo.plans[name] as Memo['plans'][string];
  const method = registry.getService(plan.service)?.methods.find((each) => each.name === plan.method) as DescMethod;
  const request = requestOf(method, textOf(input), registry);
  const send = (): Promise<Buffer> => connection.call(`${plan.service}/${plan.method}`, request, registry, ctx);
  const answer = await withHeartbeats(ctx, untilAccepted(ctx, plan, send));
  const { json, mismatches } = readMessage(method.output, answer, { registry, keepUnknown: plan.keepUnknown });
  if (mismatches.length === 0) return JSON.stringify(json);
  if (plan.mismatchesAt !== undefined) return JSON.stringify({ ...(json as object), [plan.mismatchesAt]: mismatches });
  // The decoder refuses by the list, for which this output has no place.
  if (!plan.enforce) return JSON.stringify(json);
  throw finalError(
    `the call was carried out, but its answer breaks its contract: ${new DecodeError(mismatches).message}`,
  );
}

export function teardown(): void {
  connection.client.close();
}

function requestOf({ input }: DescMethod, text: string, registry: FileRegistry): Buffer {
  try {
    // protojson also reads a number from a string, which keeps every digit.
    const json = JSON.parse(quoteLongNumbers(text, '')) as JsonValue;
    return Buffer.from(toBinary(input, fromJson(input, json, { registry })));
  } catch (error) {
    throw finalError(`the input does not fit its message: ${(error as Error).message}`);
  }
}
