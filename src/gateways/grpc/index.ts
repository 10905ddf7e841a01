// The plugin behind `uses: grpc`.
import {
  type DescMethod,
  type FileRegistry,
  fromBinary,
  fromJson,
  type JsonValue,
  toBinary,
  toJsonString,
} from '@bufbuild/protobuf';
import type { Client } from '@grpc/grpc-js';
import { quoteLongNumbers } from '../../common/exact-json.ts';
import type { Context, DescribeContext, Description, PluginContext } from '../../plugins/author/index.ts';
import { finalError, textOf, withHeartbeats } from '../relay/calls.ts';
import { catalogue, type RelayMemo } from '../relay/catalogue.ts';
import { callUnary, type GrpcConfig, openChannel } from './client.ts';
import { readDescriptorFiles, reflect } from './descriptors.ts';
import { type MethodMapping, methodsOf, unpackTypes } from './methods.ts';

interface Memo extends RelayMemo<MethodMapping> {
  readonly types: string;
}

const registries = new WeakMap<Memo, FileRegistry>();
let client: Client;

export function setup({ config }: PluginContext<GrpcConfig>): void {
  client = openChannel(config);
}

export async function describe(ctx: DescribeContext<GrpcConfig, Memo>): Promise<Description<Memo>> {
  const { descriptors } = ctx.config;
  const source = await (descriptors.length > 0
    ? readDescriptorFiles(descriptors, ctx.plugin.folder)
    : reflect(client, ctx));
  const { candidates, types } = methodsOf(source);
  const { activities, skipped, plans } = catalogue(candidates, ctx);
  return { activities, skipped, memo: { plans, types } };
}

export async function handle(name: string, input: Uint8Array, ctx: Context<GrpcConfig, Memo>): Promise<string> {
  const { memo } = ctx;
  let registry = registries.get(memo);
  if (!registry) registries.set(memo, (registry = unpackTypes(memo.types)));
  const plan = memo.plans[name] as MethodMapping;
  const method = registry.getService(plan.service)?.methods.find((each) => each.name === plan.method) as DescMethod;
  const request = convert('the input', () => {
    // protojson also reads a number from a string, which keeps every digit.
    const json = JSON.parse(quoteLongNumbers(textOf(input), '')) as JsonValue;
    return Buffer.from(toBinary(method.input, fromJson(method.input, json, { registry })));
  });
  const answer = await withHeartbeats(ctx, callUnary(client, `${plan.service}/${plan.method}`, request, ctx));
  return convert('the answer', () => toJsonString(method.output, fromBinary(method.output, answer), { registry }));
}

export function teardown(): void {
  client.close();
}

function convert<Result>(subject: string, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw finalError(`${subject} does not fit its message: ${(error as Error).message}`);
  }
}
