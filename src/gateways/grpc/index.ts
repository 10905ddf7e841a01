// The plugin behind `uses: grpc`.
import type { DescMethod, FileRegistry } from '@bufbuild/protobuf';
import type { Client } from '@grpc/grpc-js';
import type { Context, DescribeContext, Description, PluginContext } from '../../plugins/author/index.ts';
import { textOf, withPulse } from '../relay/calls.ts';
import { catalogue, type RelayMemo } from '../relay/catalogue.ts';
import { callMethod } from './call.ts';
import { type GrpcConfig, openChannel } from './channel.ts';
import { readDescriptorFiles, reflect } from './descriptors.ts';
import { methodsOf, type MethodMapping, unpackTypes } from './methods.ts';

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
  const { offers, types } = methodsOf(source);
  const { activities, skipped, plans } = catalogue(offers, ctx);
  return { activities, skipped, memo: { plans, types } };
}

export function handle(name: string, input: Uint8Array, ctx: Context<GrpcConfig, Memo>): Promise<string> {
  const { memo } = ctx;
  let registry = registries.get(memo);
  if (!registry) registries.set(memo, (registry = unpackTypes(memo.types)));
  const plan = memo.plans[name] as MethodMapping;
  const method = registry.getService(plan.service)?.methods.find((each) => each.name === plan.method) as DescMethod;
  return withPulse(ctx, callMethod(client, method, registry, textOf(input), ctx));
}

export function teardown(): void {
  client.close();
}
